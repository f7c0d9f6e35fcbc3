// GPTQ and AWQ store a weight as [K, N], in 32-bit words, beside `scales` and `qzeros`.
#include <algorithm>
#include <array>

#include <estoc/numeric/arithmetic.hpp>

#include "checkpoint/formats.hpp"
#include "core/message.hpp"

namespace estoc::detail {
namespace {

/// Sets the weight's scales, and gives the words of its zero points as they are stored.
HostArray read_groups(Layer& layer, std::int64_t groups, CheckpointWeight& weight) {
  const std::int64_t features = rows_of(weight.shape);
  const std::int64_t words = ceil_div(features * size_in_bits(weight.type), 32);
  const std::string cause = message(layer.name("qweight"), ", which is ", described(weight), ",");
  weight.scales =
      transposed(layer.read("scales", wide_scale_types, with_matrix(weight.shape, groups, features), cause));
  return layer.read("qzeros", {DType::s32}, with_matrix(weight.shape, groups, words), cause);
}

bool written_by_gptqmodel(const Config& config) {
  const Config quantizer = config.at("meta").at("quantizer");
  std::vector<Config> names = quantizer.members();
  names.push_back(quantizer);
  return std::ranges::any_of(names, [](const Config& name) { return name.word().starts_with("gptqmodel"); });
}

/// GPTQ's first format stores each zero point less one, so a field of all ones is a 0 that underflowed: no quantiser
/// gives a zero point above the highest code. GPTQModel subtracts from the whole word, so that the 0 borrows from its
/// neighbour, and adding to the whole word undoes that exactly. Other producers' fields wrap one by one.
void add_one_to_zeros(HostArray& words, const std::string& name, const Config& config, CheckpointWeight& weight) {
  const int bits = size_in_bits(weight.type);
  const std::uint32_t ones = bits == 4 ? 0x11111111 : 0x01010101;
  const std::uint32_t tops = ones << (bits - 1);
  const bool borrowed = written_by_gptqmodel(config);
  for (std::int64_t position = 0; position < words.size(); ++position) {
    std::uint32_t& word = words.elements<std::uint32_t>()[position];
    const std::uint32_t wrapped = ((word & ~tops) + ones) ^ (word & tops);
    if (!borrowed && wrapped != word + ones && weight.warnings.empty()) {
      weight.warnings.push_back(message(name, words.place(position), " holds a zero point of 0, which underflows in ",
                                        "GPTQ's first format; it is read as 0, but its producer may have damaged ",
                                        "the others in that word"));
    }
    word = borrowed ? word + ones : wrapped;
  }
}

/// Symmetric zero points are all in the middle of the codes, so those that are all one off betray the other format.
void warn_of_other_format(const HostArray& zeros, bool first_format, const std::string& name,
                          CheckpointWeight& weight) {
  const int middle = 1 << (size_in_bits(weight.type) - 1);
  const int mistaken = first_format ? middle + 1 : middle - 1;
  if (zeros.bytes.empty() || std::ranges::count(zeros.bytes, mistaken) < std::ssize(zeros.bytes)) return;
  weight.warnings.push_back(message(name, " gives zero points of ", mistaken, ", but config.sym says that they are ",
                                    middle, "; config.checkpoint_format may have to be ",
                                    first_format ? "gptq_v2" : "gptq"));
}

}  // namespace

CheckpointWeight read_gptq(Layer& layer, const Config& config) {
  const bool first_format = config.at({"checkpoint_format", "format"}).one_of({"gptq", "gptq_v2"}) == "gptq";
  const Config marlin = config.at("is_marlin_format");
  if (marlin.flag(false)) marlin.refuse("estoc does not read Marlin's layout");
  const std::int64_t bits = config.at("bits").integer();
  if (bits != 4 && bits != 8) config.at("bits").refuse("it must be 4 or 8");

  const Dims stored = layer.matrices("qweight", {DType::s32}, bits == 4 ? "K / 8, N" : "K / 4, N").shape;
  const std::int64_t depth = rows_of(stored) * (32 / bits);
  CheckpointWeight weight{.type = bits == 4 ? DType::u4 : DType::u8,
                          .shape = with_matrix(stored, columns_of(stored), depth),
                          .block = {1, group_size(config.at("group_size"), depth)}};

  std::int64_t groups = ceil_div(depth, weight.block[1]);
  if (layer.has("g_idx")) {
    // A shard along K keeps every group's scales if its columns are scattered among them.
    const std::int64_t held = std::max(groups, rows_of(layer.matrices("scales", wide_scale_types, "groups, N").shape));
    read_group_index(layer, "g_idx", held, weight);
    if (weight.group_index) groups = held;
  } else if (groups > 1 && config.at("desc_act").flag(false) && !config.at("static_groups").flag(false)) {
    fail(layer.name("g_idx"), " is missing, but config.desc_act says that the groups are scattered");
  }

  HostArray zeros = read_groups(layer, groups, weight);
  if (first_format) add_one_to_zeros(zeros, layer.name("qzeros"), config, weight);
  weight.zeros = unpacked_down(transposed(zeros), static_cast<int>(bits), rows_of(weight.shape));
  if (config.at("sym").flag(false)) warn_of_other_format(*weight.zeros, first_format, layer.name("qzeros"), weight);
  weight.codes = leading_bytes(transposed(layer.read("qweight", {DType::s32})), depth * bits / 8);
  return weight;
}

CheckpointWeight read_awq(Layer& layer, const Config& config) {
  config.at({"version", "format"}).one_of({"gemm"});
  config.at({"bits", "w_bit"}).one_of({"4"});
  const Config backend = config.at("backend");
  if (backend.word() == "llm-awq" || backend.word() == "llm_awq") backend.refuse("estoc reads only AutoAWQ's layout");

  // The field of a word that holds each of its eight output features.
  constexpr std::array fields{0, 4, 1, 5, 2, 6, 3, 7};
  const Dims stored = layer.matrices("qweight", {DType::s32}, "K, N / 8").shape;
  const std::int64_t depth = rows_of(stored);
  const std::int64_t features = 8 * columns_of(stored);
  CheckpointWeight weight{.type = DType::u4,
                          .shape = with_matrix(stored, features, depth),
                          .block = {1, group_size(config.at({"group_size", "q_group_size"}), depth)}};
  const HostArray zeros = read_groups(layer, ceil_div(depth, weight.block[1]), weight);
  weight.zeros = unpacked_down(transposed(zeros), 4, features, fields);
  weight.codes = paired(unpacked_down(transposed(layer.read("qweight", {DType::s32})), 4, features, fields));
  return weight;
}

}  // namespace estoc::detail
