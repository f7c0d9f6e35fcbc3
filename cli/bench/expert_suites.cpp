// The grouped products of a mixture of experts.
#include <algorithm>
#include <iterator>
#include <numeric>

#include "bench/gemm_trial.hpp"
#include "bench/suites.hpp"

namespace estoc::cli {
namespace {

using Sizes = std::vector<std::int64_t>;

constexpr std::int64_t capacity = 256;

struct Experts {
  std::int64_t count;
  std::int64_t rows;

  [[nodiscard]] Sizes even() const {
    Sizes sizes(static_cast<std::size_t>(count), rows);
    return sizes;
  }

  /// The same total of rows, shared by Zipf's law among every `step`th expert, in a scattered order.
  [[nodiscard]] Sizes skewed(std::int64_t step = 1) const {
    const std::int64_t busy = count / step;
    constexpr std::int64_t scatter = 37;  // Odd, so that it permutes a power of two.
    const auto weight = [&](std::int64_t expert) {
      return expert % step == 0 ? 1 / static_cast<double>(expert / step * scatter % busy + 4) : 0.0;
    };
    double all_weights = 0;
    for (std::int64_t expert = 0; expert < count; ++expert) all_weights += weight(expert);
    Sizes ends;
    double so_far = 0;
    for (std::int64_t expert = 0; expert < count; ++expert) {
      so_far += weight(expert);
      ends.push_back(std::llround(so_far / all_weights * static_cast<double>(count * rows)));
    }
    std::adjacent_difference(ends.begin(), ends.end(), ends.begin());
    return ends;
  }
};

GemmShape experts_of(Layer layer, DType type, GroupKind kind, const Sizes& sizes) {
  return GemmShape{capacity, layer.n, layer.k, type}.grouped(kind, sizes);
}

std::vector<Case> even_cases(std::span<const Layer> layers, GroupKind kind, std::initializer_list<Experts> loads) {
  std::vector<Case> cases;
  for (const Experts& experts : loads) {
    for (const Layer& layer : layers) cases.push_back(gemm_case(experts_of(layer, DType::e4m3, kind, experts.even())));
  }
  return cases;
}

Case half_empty(Layer layer, GroupKind kind, Experts experts) {
  const Sizes sizes = experts.skewed(2);
  Sizes busy = sizes;
  std::erase(busy, 0);
  const auto shape = [&](const Sizes& of_groups) { return experts_of(layer, DType::e4m3, kind, of_groups); };
  return labelled(
      gemm_case(shape(sizes), {{{"estoc-busy-only", shape(busy)}, {"estoc-all-busy", shape(experts.skewed())}}}),
      kind == GroupKind::counts ? "masked-half-empty" : "half-empty");
}

Case ragged(Layer layer, DType type, Experts experts) {
  const Sizes sizes = experts.skewed();
  return labelled(gemm_case(experts_of(layer, type, GroupKind::ends, sizes),
                            {{{"estoc-padded", experts_of(layer, type, GroupKind::group_ids, sizes)},
                              {"estoc-even", experts_of(layer, type, GroupKind::ends, experts.even())}}}),
                  "ragged");
}

Case half_padding(Layer layer, Experts experts) {
  const GemmShape full = experts_of(layer, DType::e4m3, GroupKind::group_ids, experts.even());
  GemmShape padded = full;
  padded.m *= 2;
  return labelled(gemm_case(padded, {{{"estoc-unpadded", full}}}), "half-padding");
}

/// Even groups, beside the batched product that does the same work.
Case bf16_groups(Layer layer, GroupKind kind, Experts experts) {
  const GemmShape batch{.m = experts.rows, .n = layer.n, .k = layer.k, .type = DType::bf16, .batches = experts.count};
  return labelled(gemm_case(experts_of(layer, DType::bf16, kind, experts.even()), {{{"estoc-batched", batch}}}),
                  kind == GroupKind::counts ? "masked" : "contiguous");
}

/// K runs over each expert's tokens. In bf16 the operands lie as the forward pass left them, with a token to a
/// row; quantising to FP8 transposes them.
Case weight_gradients(Layer layer, DType type) {
  const OperandForm form{{{1, 128}}, is_fp8(type)};
  const Sizes sizes{1024, 256, 0, 2560, 128, 1536, 640, 2048};
  GemmShape batch{.m = layer.n, .n = layer.k, .type = type, .a = form, .b = form, .output = DType::f32};
  const GemmShape grouped = batch.grouped(GroupKind::k_ends, sizes);
  batch.batches = std::ssize(sizes);
  batch.k = grouped.k / batch.batches;
  return labelled(gemm_case(grouped, {{{"estoc-batched", batch}}}), "along-k");
}

Case mixed_list(Layer layer, DType type) {
  const Sizes rows = Experts{16, 192}.skewed();
  std::vector<GemmShape> shapes;
  for (const std::int64_t m : rows) {
    const std::int64_t index = std::ssize(shapes);
    shapes.push_back({m, layer.n >> (1 + index % 3), layer.k >> (index % 2), type});
  }
  return labelled(list_case(shapes));
}

}  // namespace

std::vector<Case> contiguous_expert_cases(std::span<const Layer> layers) {
  return even_cases(layers, GroupKind::ends, {{4, 8192}, {8, 4096}, {32, 256}});
}

std::vector<Case> masked_expert_cases(std::span<const Layer> layers) {
  return even_cases(layers, GroupKind::counts, {{32, 4}, {32, 32}, {8, 128}});
}

std::vector<Case> skewed_expert_cases(Layer layer) {
  return {half_empty(layer, GroupKind::ends, {256, 8}),
          half_empty(layer, GroupKind::ends, {256, 128}),
          half_empty(layer, GroupKind::counts, {256, 8}),
          ragged(layer, DType::e4m3, {32, 256}),
          half_padding(layer, {8, 1024}),
          weight_gradients(layer, DType::e4m3),
          mixed_list(layer, DType::e4m3),
          bf16_groups(layer, GroupKind::ends, {8, 1024}),
          bf16_groups(layer, GroupKind::counts, {32, 32}),
          ragged(layer, DType::bf16, {32, 256}),
          weight_gradients(layer, DType::bf16),
          mixed_list(layer, DType::bf16)};
}

}  // namespace estoc::cli
