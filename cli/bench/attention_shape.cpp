#include "bench/attention_shape.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include <estoc/attention.hpp>
#include <estoc/numeric/arithmetic.hpp>

#include "bench/shuffle.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

SequenceLengths total_of(const std::vector<SequenceLengths>& sequences) {
  SequenceLengths total;
  for (const auto& [queries, keys] : sequences) total = {total.queries + queries, total.keys + keys};
  return total;
}

}  // namespace

std::vector<std::int32_t> AttentionShape::query_ends() const {
  std::vector<std::int32_t> ends;
  for (const SequenceLengths& lengths : sequences) {
    ends.push_back((ends.empty() ? 0 : ends.back()) + static_cast<std::int32_t>(lengths.queries));
  }
  return ends;
}

Dims AttentionShape::query_extents(std::int64_t size) const {
  if (packed_queries) return {total_of(sequences).queries, heads, size};
  return {std::ssize(sequences), sequences.front().queries, heads, size};
}

Load AttentionShape::load() const {
  // A causal mask takes away exactly half of a square, as in the figures that other libraries publish.
  double scores = 0;
  for (const auto& [queries, keys] : sequences) {
    scores += static_cast<double>(heads * queries) * static_cast<double>(2 * keys - (causal ? queries : 0)) / 2;
  }
  const auto [queries, keys] = total_of(sequences);
  const auto both_sizes = static_cast<double>(head_size + value_size);
  const auto query_rows = static_cast<double>(queries * heads);
  const auto key_rows = static_cast<double>(keys * kv_heads);
  const double bytes = query_rows * both_sizes * size_of(type) +
                       key_rows * (latent() ? static_cast<double>(head_size) : both_sizes) * size_of(cache_type());
  if (pass != AttentionPass::backward) return {.operations = 2 * scores * both_sizes, .bytes = bytes};
  // S, dQ and dK are products along or across d, and dP and dV along or across dv. Each array has a gradient.
  return {.operations = 2 * scores * static_cast<double>(3 * head_size + 2 * value_size),
          .bytes = bytes + (query_rows + key_rows) * both_sizes * size_of(type) + query_rows * sizeof(float)};
}

std::string AttentionShape::objection() const {
  if (heads % kv_heads != 0) return "H must be a multiple of Hkv";
  if (std::max(head_size, value_size) > most_head_size) return text("d and dv must be at most {}", most_head_size);
  if (std::ranges::min(sequences, {}, &SequenceLengths::keys).keys < 1) {
    return "L must be at least B, so that every ragged sequence has a key";
  }
  constexpr std::int64_t most_rows = std::numeric_limits<std::int32_t>::max();
  if (total_of(sequences).keys > most_rows / heads) return text("B times L times H must be at most {}", most_rows);
  if (type != DType::f32 && type != DType::f16 && type != DType::bf16) {
    return text("its type is {}, and must be f32, f16 or bf16; :e4m3 at the end gives an FP8 cache", name_of(type));
  }
  return "";
}

KeyPages::KeyPages(const AttentionShape& shape) {
  const bool paged = shape.pass == AttentionPass::decode;
  const std::int64_t longest = std::ranges::max(shape.sequences, {}, &SequenceLengths::keys).keys;
  size = !paged ? longest : shape.latent() ? 64 : 16;
  per_sequence = ceil_div(longest, size);
  for (const SequenceLengths& lengths : shape.sequences) count += ceil_div(lengths.keys, size);

  std::vector<std::int32_t> order(static_cast<std::size_t>(count));
  std::iota(order.begin(), order.end(), 0);
  std::mt19937_64 engine(1);
  if (paged) choose_first(order, order.size(), engine);
  auto next = order.begin();
  for (const SequenceLengths& lengths : shape.sequences) {
    for (std::int64_t entry = 0; entry < per_sequence; ++entry) {
      table.push_back(entry * size < lengths.keys ? *next++ : 0);
    }
  }
}

}  // namespace estoc::cli
