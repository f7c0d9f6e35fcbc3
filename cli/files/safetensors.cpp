// The format: eight bytes of length, a JSON object that describes each tensor, then the tensors' bytes.
#include "files/safetensors.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>
#include <limits>
#include <vector>

#include "text.hpp"

namespace estoc::cli {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little, "tensors are read as they lie in the file");

constexpr int length_bytes = 8;
constexpr std::array<std::pair<std::string_view, DType>, 11> type_names{{{"F64", DType::f64},
                                                                         {"F32", DType::f32},
                                                                         {"F16", DType::f16},
                                                                         {"BF16", DType::bf16},
                                                                         {"F8_E4M3", DType::e4m3},
                                                                         {"F8_E5M2", DType::e5m2},
                                                                         {"F8_E8M0", DType::e8m0},
                                                                         {"I64", DType::s64},
                                                                         {"I32", DType::s32},
                                                                         {"I8", DType::s8},
                                                                         {"U8", DType::u8}}};

bool is_list_of_counts(const Json& list) {
  return list.is_array() && std::all_of(list.begin(), list.end(), [](const Json& item) {
           return item.is_number_unsigned() && item.get<std::uint64_t>() <= std::numeric_limits<std::int64_t>::max();
         });
}

bool suits(DType type, TensorRole role) {
  if (role == TensorRole::any) return true;
  return type != DType::s32 && type != DType::s64 && type != (role == TensorRole::scales ? DType::s8 : DType::e8m0);
}

DType element_type(const Json& field, const std::string& subject, TensorRole role) {
  const std::string name = field.is_string() ? field.get<std::string>() : field.type_name();
  std::string choices;
  for (const auto& [known, type] : type_names) {
    if (!suits(type, role)) continue;
    if (name == known) return role == TensorRole::scales && type == DType::u8 ? DType::e8m0 : type;
    append(choices, known, known == type_names.back().first ? " or " : ", ");
  }
  fail("{} holds {}, but it must hold {}", subject, excerpt(name), choices);
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::string& path) : file_(path) {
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

std::vector<std::string> SafetensorsFile::names() const {
  std::vector<std::string> names;
  for (const auto& item : entries_.items()) names.push_back(item.key());
  return names;
}

SafetensorsFile::Entry SafetensorsFile::entry(const std::string& name, TensorRole role) const {
  if (!entries_.contains(name)) fail("{} has no tensor \"{}\"", file_.path(), name);
  const std::string subject = text("{}:{}", file_.path(), name);
  const Json& extents = field(name, "shape");
  const Json& offsets = field(name, "data_offsets");
  if (!is_list_of_counts(extents) || extents.size() > Dims::max_rank) {
    fail("{} is malformed: its shape must be a list of at most {} whole numbers", subject, Dims::max_rank);
  }
  if (!is_list_of_counts(offsets) || offsets.size() != 2 || offsets[0] > offsets[1]) {
    fail("{} is malformed: its data_offsets must be two whole numbers, in order", subject);
  }
  const DType type = element_type(field(name, "dtype"), subject, role);
  Dims shape;
  for (const Json& extent : extents) shape.push_back(extent.get<std::int64_t>());
  const auto begin = offsets[0].get<std::uint64_t>();
  const std::uint64_t bytes = offsets[1].get<std::uint64_t>() - begin;
  if (const std::uint64_t needed = bytes_of(type, shape, subject); needed != bytes) {
    fail("{} is malformed: {} of {} takes {} bytes, but its data_offsets span {}", subject, to_string(shape),
         name_of(type), needed, bytes);
  }
  file_.require(data_start_ + begin, bytes, name);
  return {type, shape, data_start_ + begin};
}

Tensor SafetensorsFile::read(const std::string& name, TensorRole role) const {
  const Entry found = entry(name, role);
  Tensor tensor(found.type, found.shape);
  file_.read(tensor.view().data(), found.start, tensor.bytes(), name);
  return tensor;
}

const Json& SafetensorsFile::field(const std::string& name, const std::string& key) const {
  const Json& fields = entries_.at(name);
  if (!fields.contains(key)) fail("{}:{} is malformed: it has no {}", file_.path(), name, key);
  return fields.at(key);
}

Json parse_json(const std::string& contents, const std::string& path) {
  try {
    return Json::parse(contents);
  } catch (const Json::exception& error) {
    fail("{} is not valid JSON: {}", path, excerpt(error.what(), 200));
  }
}

ShardMap read_shard_index(const std::string& path) {
  const InputFile file(path);
  const Json index = parse_json(as_utf8(file.read_text(0, file.size(), "the index"), path), path);
  const auto listed = index.find("weight_map");
  if (listed == index.end() || !listed->is_object()) {
    fail("{} is not an index of .safetensors files: it has no object \"weight_map\"", path);
  }
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  ShardMap shards;
  for (const auto& entry : listed->items()) {
    if (!entry.value().is_string()) {
      fail("{} gives {} for {}, but it must give a file's name", path, entry.value().type_name(),
           excerpt(entry.key(), 100));
    }
    shards.emplace(entry.key(), folder / entry.value().get<std::string>());
  }
  return shards;
}

}  // namespace estoc::cli
