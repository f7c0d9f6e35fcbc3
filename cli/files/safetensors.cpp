// The format: eight bytes of length, a JSON object that describes each tensor, then the tensors' bytes.
#include "files/safetensors.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <vector>

#include <estoc/numeric/floats.hpp>
#include <nlohmann/json.hpp>

#include "files/file.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little, "tensors are read as they lie in the file");

constexpr int length_bytes = 8;
constexpr std::array<std::string_view, 2> scale_suffixes{"_scale_inv", "_scale"};
// A U8 tensor of scales holds e8m0 exponents.
constexpr std::array<std::pair<std::string_view, DType>, 9> type_names{{{"F64", DType::f64},
                                                                        {"F32", DType::f32},
                                                                        {"F16", DType::f16},
                                                                        {"BF16", DType::bf16},
                                                                        {"F8_E4M3", DType::e4m3},
                                                                        {"F8_E5M2", DType::e5m2},
                                                                        {"F8_E8M0", DType::e8m0},
                                                                        {"I8", DType::s8},
                                                                        {"U8", DType::u8}}};

bool is_list_of_counts(const Json& list) {
  return list.is_array() && std::all_of(list.begin(), list.end(), [](const Json& item) {
           return item.is_number_unsigned() && item.get<std::uint64_t>() <= std::numeric_limits<std::int64_t>::max();
         });
}

Tensor powers_of_two(const Tensor& exponents) {
  Tensor powers(DType::f32, exponents.view().shape());
  const auto* const codes = static_cast<const e8m0*>(exponents.view().data());
  std::transform(codes, codes + exponents.bytes(), static_cast<float*>(powers.view().data()),
                 [](e8m0 code) { return static_cast<float>(code); });
  return powers;
}

class Checkpoint {
 public:
  explicit Checkpoint(const std::string& path) : file_(path) {
    const std::uint64_t length = file_.read_little_endian(0, length_bytes, "the header's length");
    if (file_.read_text(length_bytes, 1, "the header") != "{") {
      fail("{} is not a .safetensors file: no JSON header follows its first {} bytes", path, length_bytes);
    }
    try {
      entries_ = Json::parse(file_.read_text(length_bytes, length, "the header"));
    } catch (const Json::exception& error) {
      fail("{} has a malformed header: {}", path, excerpt(error.what(), 200));
    }
    entries_.erase("__metadata__");
    data_start_ = length_bytes + length;
  }

  /// `name` if there is such a tensor or, for no name, the only one.
  [[nodiscard]] std::string resolve(const std::string& name) const {
    if (entries_.contains(name)) return name;
    std::vector<std::string> names;
    for (const auto& entry : entries_.items()) {
      if (!is_scale(entry.key())) names.push_back(entry.key());
    }
    if (names.empty()) fail("{} holds no tensors", file_.path());
    if (name.empty() && names.size() == 1) return names.front();

    constexpr std::size_t most_listed = 6;
    std::stable_partition(names.begin(), names.end(),
                          [&](const std::string& other) { return other.find(name) != std::string::npos; });
    std::string listed;
    for (std::size_t index = 0; index < std::min(names.size(), most_listed); ++index) {
      append(listed, excerpt(names[index], 100));
    }
    if (names.size() > most_listed) listed += text(" and {} more", names.size() - most_listed);
    if (name.empty()) fail("{0} holds several tensors, so name one as {0}:TENSOR; it has {1}", file_.path(), listed);
    fail("{} has no tensor \"{}\"; it has {}", file_.path(), name, listed);
  }

  [[nodiscard]] std::optional<std::string> scales_of(const std::string& name) const {
    for (const std::string_view suffix : scale_suffixes) {
      if (std::string scales = text("{}{}", name, suffix); entries_.contains(scales)) return scales;
    }
    return std::nullopt;
  }

  [[nodiscard]] Tensor read(const std::string& name, bool as_scales) const {
    const std::string subject = text("{}:{}", file_.path(), name);
    const Json& extents = field(name, "shape");
    const Json& offsets = field(name, "data_offsets");
    if (!is_list_of_counts(extents) || extents.size() > Dims::max_rank) {
      fail("{} is malformed: its shape must be a list of at most {} whole numbers", subject, Dims::max_rank);
    }
    if (!is_list_of_counts(offsets) || offsets.size() != 2 || offsets[0] > offsets[1]) {
      fail("{} is malformed: its data_offsets must be two whole numbers, in order", subject);
    }
    const DType type = element_type(field(name, "dtype"), subject, as_scales);
    Dims shape;
    for (const Json& extent : extents) shape.push_back(extent.get<std::int64_t>());
    const auto begin = offsets[0].get<std::uint64_t>();
    const std::uint64_t bytes = offsets[1].get<std::uint64_t>() - begin;
    if (const std::uint64_t needed = bytes_of(type, shape, subject); needed != bytes) {
      fail("{} is malformed: {} of {} takes {} bytes, but its data_offsets span {}", subject, to_string(shape),
           name_of(type), needed, bytes);
    }
    file_.require(data_start_ + begin, bytes, name);
    Tensor tensor(type, shape);
    file_.read(tensor.view().data(), data_start_ + begin, bytes, name);
    return tensor;
  }

 private:
  [[nodiscard]] bool is_scale(const std::string& name) const {
    return std::any_of(scale_suffixes.begin(), scale_suffixes.end(), [&](std::string_view suffix) {
      return name.ends_with(suffix) && entries_.contains(name.substr(0, name.size() - suffix.size()));
    });
  }

  [[nodiscard]] const Json& field(const std::string& name, const std::string& key) const {
    const Json& entry = entries_.at(name);
    if (!entry.contains(key)) fail("{}:{} is malformed: it has no {}", file_.path(), name, key);
    return entry.at(key);
  }

  static DType element_type(const Json& field, const std::string& subject, bool as_scales) {
    const std::string name = field.is_string() ? field.get<std::string>() : field.type_name();
    for (const auto& [known, type] : type_names) {
      if (name == known && type != (as_scales ? DType::s8 : DType::e8m0)) return type;
    }
    fail("{} holds {}, but it must hold F64, F32, F16, BF16, F8_E4M3, F8_E5M2, {} or U8", subject, excerpt(name),
         as_scales ? "F8_E8M0" : "I8");
  }

  InputFile file_;
  Json entries_;
  std::uint64_t data_start_ = 0;
};

}  // namespace

StoredTensor read_safetensors(const std::string& path, const std::string& name) {
  const Checkpoint checkpoint(path);
  const std::string found = checkpoint.resolve(name);
  StoredTensor stored{checkpoint.read(found, false)};
  const DType type = stored.values.view().dtype();
  const std::optional<std::string> scales_name = checkpoint.scales_of(found);
  if (scales_name && is_integer(type)) {
    fail("{}:{} is {} and has scales in {}, but a product of integers takes none", path, found, name_of(type),
         *scales_name);
  }
  if (scales_name && is_fp8(type)) {
    const Tensor scales = checkpoint.read(*scales_name, true);
    stored.scales = scales.view().dtype() == DType::u8 ? powers_of_two(scales) : scales.as_f32();
    stored.scales_name = text("{}:{}", path, *scales_name);
  }
  return stored;
}

}  // namespace estoc::cli
