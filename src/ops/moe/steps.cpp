// An expert layer is four other operations: a sort of the slots, two grouped products, and the weighted sum. The first
// product gathers its tokens and applies the activation, so only the experts' results are ever stored for each slot.
#include <cmath>

#include <estoc/quantize.hpp>

#include "core/dispatch.hpp"
#include "ops/gemm/prepare_first.hpp"
#include "ops/moe/problem.hpp"

namespace estoc::detail {
namespace {

class LayerSteps {
 public:
  /// Results pass from step to step as `between`. A plan depends on an address only modulo 16, so any aligned one can
  /// stand for the workspace.
  LayerSteps(const MoeProblem& layer, DType between,
             std::byte* workspace = reinterpret_cast<std::byte*>(workspace_alignment))
      : arena_(workspace) {
    const Slots& slots = layer.slots;
    sort_ = {.device = layer.device,
             .slots = slots,
             .ends = {take_numbers(slots.experts), DType::s32, 0, 0, 1},
             .tokens = {take_numbers(slots.count()), DType::s32, 0, 0, 1},
             .positions = {take_numbers(slots.count()), DType::s32, 0, slots.k, 1},
             .limits = layer.limits};

    first_ = product(layer, layer.gate_up, is_gated(layer.activation) ? 2 * layer.inner : layer.inner, layer.width);
    first_.a = {.values = layer.x};
    first_.a_rows = {.values = sort_.tokens.data, .stride = 1, .rows = slots.tokens};
    first_.activation = layer.activation;
    first_.interleaved = layer.interleaved;

    second_ = product(layer, layer.down, layer.width, layer.inner);
    second_.d = take_matrices(arena_, between, 1, slots.count(), layer.width);
    pass_activations(layer, between);

    combine_ = {layer.device, slots.tokens,    slots.k,       layer.width, slots.count(),
                second_.d,    sort_.positions, layer.weights, layer.y,     layer.limits};
  }

  /// Calls `visit(problem, its plan)` for the steps that have work, in order. A product takes `gemm_kernel` if it is
  /// named.
  template <class Visit>
  void for_each(std::string_view gemm_kernel, Visit visit) const {
    const auto step = [&](const auto& problem, std::string_view kernel) {
      if (!problem.empty()) visit(problem, plan(problem, {.call = "moe", .kernel = kernel}));
    };
    step(sort_, {});
    step(first_, gemm_kernel);
    step(second_, gemm_kernel);
    step(combine_, {});
  }

  /// The steps take turns with the workspace from here on.
  [[nodiscard]] std::size_t own_bytes() const { return arena_.used(); }

 private:
  void* take_numbers(std::int64_t count) { return arena_.take(count * size_of(DType::s32)); }

  /// The first product's epilogue can quantise only in tiles of 256 weights, which suit many rows. For few, the second
  /// product quantises as it loads.
  void pass_activations(const MoeProblem& layer, DType between) {
    const std::int64_t rows = layer.slots.count();
    const bool few_rows = first_.grouping.expected_rows <= 4 && !layer.limits.batch_invariant;
    if (!layer.down.quantizes_input || few_rows || layer.inner == 0) {
      second_.a = {.values = first_.d = take_matrices(arena_, between, 1, rows, layer.inner)};
      return;
    }
    const ScaleLayout layout = scale_layout({rows, layer.inner}, {1, output_block});
    const View scales(arena_.take(layout.elements * size_of(DType::f32)), DType::f32, layout.shape, layout.strides, {});
    first_.d = take_matrices(arena_, DType::e4m3, 1, rows, layer.inner);
    first_.d_scales = matrix_of(scales);
    second_.a = {first_.d, first_.d_scales, {1}, {output_block}};
    second_.quantize_a.reset();
  }

  [[nodiscard]] GemmProblem product(const MoeProblem& layer, const ExpertProduct& own, std::int64_t n,
                                    std::int64_t k) const {
    // Many groups of a random routing are a standard deviation over the mean, and a tile should suit those too.
    const double mean = static_cast<double>(layer.slots.count()) / static_cast<double>(max(layer.slots.experts, 1));
    GemmProblem problem{.device = layer.device,
                        .batches = layer.slots.experts,
                        .m = layer.slots.count(),
                        .n = n,
                        .k = k,
                        .b = own.weight,
                        .bias = own.bias,
                        .grouping = {.values = sort_.ends.data,
                                     .stride = 1,
                                     .groups = layer.slots.experts,
                                     .expected_rows = static_cast<std::int64_t>(std::ceil(mean + std::sqrt(mean)))},
                        .limits = layer.limits};
    if (own.quantizes_input) problem.quantize_a = {1, output_block};
    return problem;
  }

  WorkspaceArena arena_;
  SortProblem sort_;
  GemmProblem first_;
  GemmProblem second_;
  CombineProblem combine_;
};

class SortedLayer final : public Kernel<MoeProblem> {
 public:
  /// A reference takes the GEMM's, and keeps the results between its steps in f32.
  SortedLayer(Device::Kind device, const std::string& name, Family family)
      : Kernel((family == Family::reference ? "reference_moe_" : "sorted_moe_") + name, device,
               family == Family::reference
                   ? "Any layer, with its products summed in FP64"
                   : "A sort, two grouped products as the planner chooses, and the weighted sum",
               family),
        gemm_kernel_(family == Family::reference ? "reference_gemm_" + name : "") {}

  [[nodiscard]] std::vector<Offer> offers(const MoeProblem& layer) const override {
    const LayerSteps steps(layer, between(layer));
    Offer total;
    steps.for_each(gemm_kernel_, [&](const auto& /*problem*/, const auto& choice) {
      total.microseconds += choice.offer.microseconds;
      total.workspace_bytes = max(total.workspace_bytes, choice.offer.workspace_bytes);
    });
    total.workspace_bytes += steps.own_bytes();
    return {total};
  }

  void run(const MoeProblem& layer, const Schedule& /*schedule*/, const Resources& resources) const override {
    const LayerSteps steps(layer, between(layer), resources.workspace);
    steps.for_each(gemm_kernel_, [&](const auto& problem, const auto& choice) {
      choice.kernel->run(problem, choice.offer.schedule, {resources.stream, resources.workspace + steps.own_bytes()});
    });
  }

  /// The reference needs more than the entry that the caller wants.
  [[nodiscard]] std::string workspace_need(const MoeProblem& layer) const override {
    const SortedLayer usual(layer.device.kind, {}, Family::tuned);
    return message("it needs ", usual.offers(layer).front().workspace_bytes);
  }

 private:
  [[nodiscard]] DType between(const MoeProblem& layer) const {
    return family() == Family::reference ? DType::f32 : layer.x.type;
  }

  std::string gemm_kernel_;
};

}  // namespace

void add_moe(Manifest& manifest, Device::Kind device) {
  for (const Family family : {Family::tuned, Family::reference}) {
    manifest.add<SortedLayer>(device, device == Device::Kind::cpu ? "cpu" : "cuda", family);
  }
}

}  // namespace estoc::detail
