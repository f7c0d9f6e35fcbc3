#include "ops/gemm/cuda/slices.hpp"

#include <algorithm>
#include <bit>

#include <estoc/numeric/fast_divisor.hpp>

#include "cuda/pdl.hpp"
#include "ops/gemm/cuda/add_slices.hpp"
#include "ops/gemm/cuda/kernel_arguments.hpp"

namespace estoc::detail {

std::vector<int> slice_counts(const GemmProblem& problem, const UnslicedWork& work) {
  std::vector<int> counts;
  if (problem.grouping.present() || problem.limits.batch_invariant || problem.functor != nullptr) return counts;
  // The kernels count K tiles and partial sums in 32 bits.
  const std::int64_t most =
      min(work.k_tiles / work.least_k_tiles, INT32_MAX / max(work.k_tiles, problem.batches * problem.m * problem.n));
  const std::int64_t sms = ceil_div(work.capacity, work.per_sm);
  // A second wave pays only if the first would be far from full.
  const std::int64_t second_wave = 8 * work.tiles > work.capacity ? 2 * work.capacity : 0;
  for (const std::int64_t ctas : {sms, min(2 * sms, work.capacity), work.capacity, second_wave}) {
    const std::int64_t wanted = min(ctas / work.tiles, most);
    if (wanted < 2) continue;
    const auto count = static_cast<int>(ceil_div(work.k_tiles, ceil_div(work.k_tiles, wanted)));
    if (std::ranges::find(counts, count) == counts.end()) counts.push_back(count);
  }
  return counts;
}

bool can_be_sliced(const GemmProblem& problem) { return KernelProblem(problem).column_scales.scales.batch_stride == 0; }

KSlices k_slices(const GemmProblem& problem, int slices, int tile_k) {
  return {.batches = FastDivisor(static_cast<std::uint32_t>(problem.batches)),
          .slice_depth = static_cast<int>(ceil_div(ceil_div(problem.k, tile_k), slices) * tile_k),
          .depth = static_cast<int>(problem.k)};
}

SlicedGemm::SlicedGemm(const GemmProblem& problem, int slices, WorkspaceArena& arena)
    : problem_(problem), slices_(slices) {
  if (slices == 1) return;
  const DType type = problem.d.type == DType::s32 ? DType::s32 : problem.has_f64() ? DType::f64 : DType::f32;
  // In D's order, so that a kernel takes the problem the same way round with slices as without.
  const bool down = is_column_major(problem.d);
  partials_ = {.data = arena.take(slices * elements() * size_of(type)),
               .type = type,
               .batch_stride = problem.m * problem.n,
               .row_stride = problem.m == 1 ? 0
                             : down         ? 1
                                            : problem.n,
               .column_stride = problem.n == 1 ? 0
                                : down         ? problem.m
                                               : 1};
}

GemmProblem SlicedGemm::first_step() const {
  GemmProblem step = problem_;
  if (slices_ == 1) return step;
  step.d = partials_;
  step.c = step.bias = {};
  step.alpha = 1;
  step.beta = 0;
  step.activation = Activation::none;
  return step;
}

Slices Slices::of(const void* partials, int slices, std::int64_t elements) {
  constexpr std::int64_t enough_threads = 1 << 18;
  const std::int64_t wanted = min(ceil_div(slices, unroll), ceil_div(enough_threads, elements));
  const auto lanes = static_cast<int>(min(std::bit_ceil(static_cast<std::uint64_t>(wanted)), KLanes::threads));
  return {partials, slices, static_cast<std::uint32_t>(elements), KLanes::of(lanes, false)};
}

void SlicedGemm::finish(Stream stream) const {
  if (slices_ == 1) return;
  GemmProblem unscaled = problem_;
  unscaled.a.scales = unscaled.b.scales = unscaled.b.tensor_scale = {};  // The first kernel has applied them.
  KernelProblem problem(unscaled);
  if (is_column_major(problem.d)) problem.transpose();
  const SliceSums sums{Slices::of(partials_.data, slices_, elements()),
                       FastDivisor(static_cast<std::uint32_t>(problem.m)),
                       FastDivisor(static_cast<std::uint32_t>(problem.n)), epilogue_of(problem)};
  const std::int64_t ctas = ceil_div(elements(), sums.lanes.outputs());
  const int limit = problem.limits.max_sms;
  add_slices(sums, partials_.type,
             {.grid = {static_cast<unsigned>(limit > 0 ? min(ctas, limit) : ctas)},
              .stream = static_cast<cudaStream_t>(stream),
              .dependent = supports_pdl(problem.device)});
}

double SlicedGemm::microseconds(const Pricing& pricing) const {
  if (slices_ == 1) return 0;
  const CostCoefficients& c = pricing.coefficients;
  const auto per_sm = static_cast<double>(elements()) / pricing.sms(problem_);
  const KLanes lanes = Slices::of(nullptr, slices_, elements()).lanes;
  const double rounds = ceil_div(slices_, Slices::unroll * lanes.count());
  return c.slices_launch_microseconds +
         pricing.microseconds_of(c.slices_per_round * rounds + c.slices_per_lane_doubling * lanes.bits +
                                 per_sm *
                                     (c.slices_per_element + c.slices_per_byte * slices_ * size_of(partials_.type)));
}

}  // namespace estoc::detail
