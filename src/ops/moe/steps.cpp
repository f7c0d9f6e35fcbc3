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
  LayerSteps(const MoeProblem& layer, DType between, std::byte* workspace = reinterpret_cast<std::byte*>(workspace_alignment))
      : arena_(workspace) {
    const Slots& slots = layer.slots;
    const Matrix positions{take_numbers(slots.count()), DType::s32, 0, slots.k, 1};
    sort_ = {.device = layer.device,
             .slots = slots,
             .ends = {take_numbers(slots.experts), DType::s32, 0, 0, 1},
             .tokens = {take_numbers(slots.count()), DType::s32, 0, 0, 1},
             .positions = positions,
             .limits = layer.limits};
    const ScaledMatrix hidden = take_hidden(layer, between);
    const Matrix outputs = take_matrices(arena_, between, 1, slots.count(), layer.width);

    first_ = product(layer, layer.gate_up, is_gated(layer.activation) ? 2 * layer.inner : layer.inner, layer.width);
    first_.a = {.values = layer.x};
    first_.a_rows = {.values = sort_.tokens.data, .stride = 1, .rows = slots.tokens};
    if (layer.gate_up.quantizes_input) first_.quantize_a = {1, output_block};
    first_.activation = layer.activation;
    first_.interleaved = layer.interleaved;
    first_.d = hidden.values;
    first_.d_scales = hidden.scales;

    second_ = product(layer, layer.down, layer.width, layer.inner);
    second_.a = hidden;
    second_.d = outputs;

    combine_ = {layer.device, slots.tokens, slots.k,       layer.width, slots.count(),
                outputs,      positions,    layer.weights, layer.y,     layer.limits};
  }

  /// Calls `visit(problem, its plan)` for the steps that have work, in order. A product takes `gemm_kernel` if it is named.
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

  ScaledMatrix take_hidden(const MoeProblem& layer, DType between) {
    const std::int64_t rows = layer.slots.count();
    if (!layer.down.quantizes_input || layer.inner == 0) return {take_matrices(arena_, between, 1, rows, layer.inner)};
    const ScaleLayout layout = scale_layout({rows, layer.inner}, {1, output_block});
    const View scales(arena_.take(layout.elements * size_of(DType::f32)), DType::f32, layout.shape, layout.strides, {});
    return {take_matrices(arena_, DType::e4m3, 1, rows, layer.inner), matrix_of(scales), {1}, {output_block}};
  }

  [[nodiscard]] GemmProblem product(const MoeProblem& layer, const ExpertProduct& own, std::int64_t n, std::int64_t k) const {
    const Slots& slots = layer.slots;
    // Many groups of a random routing are a standard deviation over the mean, and a tile should suit those too.
    const double mean = static_cast<double>(slots.count()) / static_cast<double>(max(slots.experts, 1));
    return {.device = layer.device,
            .batches = slots.experts,
            .m = slots.count(),
            .n = n,
            .k = k,
            .b = own.weight,
            .bias = own.bias,
            .grouping = {.values = sort_.ends.data,
                         .stride = 1,
                         .groups = slots.experts,
                         .expected_rows = static_cast<std::int64_t>(std::ceil(mean + std::sqrt(mean)))},
            .limits = layer.limits};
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
               family == Family::reference ? "Any layer, with its products summed in FP64"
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
