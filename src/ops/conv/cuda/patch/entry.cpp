// The patch kernels as entries of the manifest: how their warps share the filters, and what that costs.
#include "ops/conv/cuda/gpu_conv.hpp"
#include "ops/conv/cuda/patch/tiling.hpp"
#include "ops/gemm/cuda/portable_gemm.hpp"

namespace estoc::detail {
namespace {

/// A warp's runs of 8 filters in one group.
int warp_blocks(const ConvProblem& problem) { return problem.filters <= 8 ? 1 : problem.filters <= 16 ? 2 : 4; }

std::int64_t item_pairs(const ConvProblem& problem) {
  return ceil_div(problem.taps() * ceil_div(problem.channels, vector_channels), 2);
}

/// An SM's clocks for one step of one warp. An ldmatrix takes four, which hardly overlap the tensor core's.
double step_clocks(std::int64_t loads, std::int64_t products, const ConvQueue& queue) {
  const double rate = products_per_clock({DType::bf16, DType::bf16}, queue.gpu().compute_capability);
  constexpr double stalls = 1.5;  // Measured on an H100.
  return stalls * bottleneck(2, {4.0 * static_cast<double>(loads), 16 * 8 * 16 / rate * static_cast<double>(products)});
}

class ForwardPlan {
 public:
  static constexpr ConvPass pass = ConvPass::forward;

  ForwardPlan(const ConvProblem& problem, const ConvQueue& queue)
      : problem_(problem), group_columns_(round_up(problem.filters, 8 * warp_blocks(problem))) {
    // A slab is whole groups, or else part of one.
    const bool pairs_up =
        group_columns_ % (2 * patch_warp_columns) == 0 ||
        (group_columns_ <= patch_warp_columns && problem.groups * group_columns_ > patch_warp_columns);
    if (pairs_up) try_slabs_of(2 * patch_warp_columns, queue);
    if (!tiling) try_slabs_of(patch_warp_columns, queue);
  }

  void launch(ConvQueue& queue, const PatchTiling& chosen, const Fold& fold) const {
    const ConvTensor& w = problem_.w;
    PatchForwardParams params{chosen.params(problem_, x(), slabs()),
                              static_cast<const std::uint16_t*>(w.data),
                              w.outer,
                              w.space[1],
                              w.space[2],
                              w.group,
                              divisor_of(group_columns_),
                              slab_columns_};
    params.x.fold = fold;
    params.output = output_of(problem_);
    queue.launch(patch_forward_kernel(warp_blocks(problem_)), params, chosen.launch(), chosen.clocks, problem_.bytes());
  }

  std::optional<PatchTiling> tiling;

 private:
  [[nodiscard]] std::int64_t slabs() const { return ceil_div(problem_.groups * group_columns_, slab_columns_); }
  [[nodiscard]] PatchSource x() const {
    return PatchSource::of_x(problem_, min(ceil_div(slab_columns_, group_columns_), problem_.groups));
  }

  void try_slabs_of(int columns, const ConvQueue& queue) {
    constexpr double per_store = 200;
    slab_columns_ = columns;
    const int across = columns / patch_warp_columns, blocks = warp_blocks(problem_), accs = patch_warp_pixels / 16;
    const std::int64_t items = problem_.taps() * x().group_vectors(), warp_groups = min(4 / blocks, problem_.groups);
    const double warp = static_cast<double>(item_pairs(problem_)) *
                            step_clocks(2 + accs * warp_groups, accs * warp_groups * blocks, queue) +
                        per_store;
    tiling = PatchTiling::choose(
        problem_,
        {.slabs = slabs(),
         .most_pixels = patch_warps / across * patch_warp_pixels,
         .ctas_per_sm = 2,
         .fixed_bytes = static_cast<double>(patch_forward_fixed_bytes() + 16 * (items | 1) * columns + 4 * items),
         .vectors = [&](const PatchTile& tile) { return x().vectors(tile); },
         // A warp mostly waits for its own instructions, so a tile that leaves some idle takes no less time.
         .product_clocks = [&](const PatchTile& /*tile*/) { return warp * patch_warps; }},
        queue);
  }

  const ConvProblem& problem_;
  std::int64_t group_columns_;
  int slab_columns_ = 0;
};

class GradientPlan {
 public:
  static constexpr ConvPass pass = ConvPass::weight_gradient;

  GradientPlan(const ConvProblem& problem, const ConvQueue& queue)
      : problem_(problem), filter_parts_(ceil_div(problem.filters, 8 * warp_blocks(problem))) {
    const std::int64_t pairs = item_pairs(problem), least_warps = filter_parts_ * ceil_div(pairs, most_warp_pairs);
    if (least_warps > patch_warps) return;
    slab_groups_ = min(patch_warps / least_warps, problem.groups);
    item_parts_ = min(patch_warps / (slab_groups_ * filter_parts_), pairs);
    warp_pairs_ = ceil_div(pairs, item_parts_);
    const int blocks = warp_blocks(problem);
    const double step = step_clocks(warp_pairs_ + ceil_div(blocks, 2), warp_pairs_ * blocks, queue) *
                        static_cast<double>(round_up(slab_groups_ * filter_parts_ * item_parts_, 4));
    tiling = PatchTiling::choose(
        problem,
        {.slabs = slabs(),
         .most_pixels = most_gradient_pixels,
         .ctas_per_sm = blocks == 1 ? 2 : 1,
         .fixed_bytes = static_cast<double>(patch_gradient_fixed_bytes()),
         .vectors = [&](const PatchTile& tile) { return x().vectors(tile) + dy().vectors(tile); },
         .product_clocks =
             [&](const PatchTile& tile) { return step * static_cast<double>(ceil_div(tile.pixels(), 16)); }},
        queue);
    if (tiling && tiling->sharers * problem.output_elements() > INT32_MAX) tiling.reset();
  }

  void launch(ConvQueue& queue, const PatchTiling& chosen, const Fold& fold) const {
    PatchGradientParams params{chosen.params(problem_, x(), slabs()), dy().for_kernel(chosen.tile),
                               static_cast<int>(slab_groups_),        static_cast<int>(item_parts_),
                               static_cast<int>(filter_parts_),       static_cast<int>(warp_pairs_)};
    params.x.fold = fold;
    params.output = queue.partial_sums(problem_, chosen.sharers);
    queue.launch(patch_gradient_kernel(warp_blocks(problem_)), params, chosen.launch(), chosen.clocks,
                 problem_.bytes());
    queue.add_slices(problem_, params.output, chosen.sharers);
  }

  std::optional<PatchTiling> tiling;

 private:
  [[nodiscard]] std::int64_t slabs() const { return ceil_div(problem_.groups, slab_groups_); }
  [[nodiscard]] PatchSource x() const { return PatchSource::of_x(problem_, slab_groups_); }
  [[nodiscard]] PatchSource dy() const { return PatchSource::of_dy(problem_, slab_groups_); }

  const ConvProblem& problem_;
  std::int64_t filter_parts_;
  std::int64_t slab_groups_ = 1;
  std::int64_t item_parts_ = 1;
  std::int64_t warp_pairs_ = 1;
};

/// Of a forward pass or a weight gradient. A filter's row must be one run of evenly spaced terms.
bool should_fold(const ConvProblem& problem) {
  const ConvAxis& row = problem.axes[2];
  const ConvTensor& x = problem.x;
  const auto has_runs = [&](const ConvTensor& w) {
    return problem.channels == 1 || w.space[2] == problem.channels * w.channel;
  };
  const bool is_one_run = has_runs(problem.w) && (problem.pass == ConvPass::forward || has_runs(problem.c));
  const bool has_small_offsets = x.space[2] >= 0 && (problem.channels == 1 || x.channel > 0) &&
                                 row.input * x.space[2] + problem.channels * x.channel < INT32_MAX;
  return problem.groups == 1 && warp_blocks(problem) == folding_blocks && 2 * problem.channels <= vector_channels &&
         row.filter > 1 && is_one_run && has_small_offsets && !has_aligned_channels(x, TensorExtents::of_x(problem));
}

/// Makes `phase` the problem that the kernel sees.
Fold fold_if_worthwhile(ConvProblem& phase) {
  if (!should_fold(phase)) return {};
  ConvAxis& row = phase.axes[2];
  const Fold fold{window_of(row), divisor_of(phase.channels),
                  static_cast<int>(phase.channels == 1 ? 1 : phase.x.channel)};
  const auto join_taps = [&](ConvTensor& w) {
    if (phase.channels == 1) w.channel = w.space[2];
    w.space[2] = 0;
  };
  join_taps(phase.w);
  if (phase.pass == ConvPass::weight_gradient) join_taps(phase.c);
  phase.channels *= row.filter;
  row = {.input = row.output, .output = row.output};
  return fold;
}

template <class Plan>
class PatchConv final : public GpuConv {
  static constexpr bool of_weights = Plan::pass == ConvPass::weight_gradient;

 public:
  explicit PatchConv(DType type)
      : GpuConv(message("sm80_patch_", of_weights ? "wgrad_" : "conv_", type, "_mma"),
                message("mma.sync on ", type, " over a patch in shared memory, for stems and narrow groups",
                        of_weights ? ": weight gradients" : "", "; sm_80 and later"),
                Family::portable, type) {}

 private:
  [[nodiscard]] bool serves(const ConvProblem& problem) const override {
    return (problem.pass == ConvPass::weight_gradient) == of_weights;
  }

  void copy_operands(ConvProblem& problem, ConvQueue& queue) const override {
    const bool folds = problem.pass != ConvPass::input_gradient && should_fold(problem);
    if (problem.pass != ConvPass::input_gradient && !folds) queue.align(problem.x, TensorExtents::of_x(problem));
    if (problem.pass != ConvPass::forward) queue.align(problem.y, TensorExtents::of_y(problem));
    if (!of_weights && !folds) queue.align_weights(problem);
  }

  [[nodiscard]] std::string phase_refusal(const ConvProblem& phase) const override {
    if (!is_trivial(phase.axes[0])) return "there are 3 spatial axes, but the most is 2";
    ConvProblem seen = phase;
    fold_if_worthwhile(seen);
    return Plan(seen, ConvQueue(phase)).tiling ? "" : "a group's filters and a patch of the input must fit in one SM";
  }

  void queue_phase(const ConvProblem& phase, const Schedule& /*schedule*/, ConvQueue& queue) const override {
    ConvProblem seen = phase;
    const Fold fold = fold_if_worthwhile(seen);
    if (!of_weights && fold.channel_stride != 0) queue.align_weights(seen);
    if (const Plan plan(seen, queue); plan.tiling) plan.launch(queue, *plan.tiling, fold);
  }
};

}  // namespace

void add_patch_conv(Manifest& manifest) {
  for (const DType type : {DType::bf16, DType::f16}) {
    manifest.add<PatchConv<ForwardPlan>>(type);
    manifest.add<PatchConv<GradientPlan>>(type);
  }
}

}  // namespace estoc::detail
