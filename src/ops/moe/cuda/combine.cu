// The weighted sum of each token's rows. A thread owns some neighbouring columns of one token, so nothing is added by
// atomics, and the order of the additions is that of the slots.
#include "core/manifest.hpp"
#include "ops/moe/cuda/raw_vector.hpp"
#include "ops/moe/problem.hpp"
#include "ops/quantize/cuda/vectors.hpp"

namespace estoc::detail {
namespace {

constexpr int combine_warps = 4;

/// Calls `visit(token, first column)` for this warp's spans of a row.
template <class Visit>
ESTOC_DEVICE void for_each_span(const CombineProblem& problem, int span, Visit visit) {
  const std::int64_t across = ceil_div(problem.columns, span);
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  for (std::int64_t token = blockIdx.x; token < problem.tokens; token += gridDim.x) {
    for (std::int64_t index = blockIdx.y * combine_warps + warp_index(); index < across;
         index += gridDim.y * combine_warps) {
      visit(token, index * span);
    }
  }
}

/// The memory stays busy only if each thread has many loads in flight: `Vectors` of each of `Slots` rows.
template <class T, int Slots, int Vectors>
__global__ void __launch_bounds__(combine_warps* warp_threads, 6)
    combine_vectors(const __grid_constant__ CombineProblem problem) {
  constexpr int pitch = warp_threads * vector_width;
  for_each_span(problem, Vectors * pitch, [&](std::int64_t token, std::int64_t left) {
    const std::int64_t column = left + lane_index() * vector_width;
    float sums[Vectors][vector_width] = {};
    for (std::int64_t first = 0; first < problem.k; first += Slots) {
      // Each of the first lanes reads one slot.
      const bool reads = lane_index() < Slots && first + lane_index() < problem.k;
      const std::int64_t own_row = reads ? problem.row_of(token, first + lane_index()) : -1;
      const float own_weight = reads ? problem.weight_of(token, first + lane_index()) : 0;
      const std::int64_t own_offset = own_row * problem.rows.row_stride;
      const unsigned present = __ballot_sync(~0U, own_row >= 0);
      RawVector<T> terms[Slots][Vectors] = {};
      ESTOC_UNROLL
      for (int j = 0; j < Slots; ++j) {
        const std::int64_t offset = __shfl_sync(~0U, own_offset, j) + column;
        ESTOC_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          if ((present >> j & 1) != 0 && column + v * pitch < problem.columns) {
            terms[j][v].load(static_cast<const T*>(problem.rows.data) + offset + v * pitch);
          }
        }
      }
      ESTOC_UNROLL
      for (int j = 0; j < Slots; ++j) {
        const float weight = __shfl_sync(~0U, own_row < 0 ? 0 : own_weight, j);
        ESTOC_UNROLL
        for (int i = 0; i < Vectors * vector_width; ++i) {
          float& sum = sums[i / vector_width][i % vector_width];
          sum = fmaf(weight, terms[j][i / vector_width][i % vector_width], sum);
        }
      }
    }
    ESTOC_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      if (column + v * pitch < problem.columns) store_vector(sums[v], problem.y, 0, token, column + v * pitch);
    }
  });
}

__global__ void __launch_bounds__(combine_warps* warp_threads)
    combine_elements(const __grid_constant__ CombineProblem problem) {
  for_each_span(problem, warp_threads, [&](std::int64_t token, std::int64_t left) {
    const std::int64_t column = left + lane_index();
    if (column >= problem.columns) return;
    float sum = 0;
    for (std::int64_t j = 0; j < problem.k; ++j) {
      const std::int64_t row = problem.row_of(token, j);
      if (row >= 0) sum = fmaf(problem.weight_of(token, j), load<float>(problem.rows, 0, row, column), sum);
    }
    store(problem.y, 0, token, column, sum);
  });
}

class GpuCombine final : public StreamingKernel<CombineProblem> {
 public:
  GpuCombine()
      : StreamingKernel("sm80_combine", Device::Kind::cuda,
                        "Any types and strides, in vectors of eight where rows allow; sm_80 and later") {}

  void run(const CombineProblem& problem, const Schedule& /*schedule*/, const Resources& resources) const override {
    const auto launch_with = [&](void (*kernel)(CombineProblem), int columns_per_lane) {
      launch(kernel,
             {.grid = limited_grid({problem.tokens, problem.columns},
                                   {1, combine_warps * warp_threads * columns_per_lane}, problem.limits.max_sms),
              .block = {combine_warps * warp_threads},
              .stream = static_cast<cudaStream_t>(resources.stream),
              .dependent = supports_pdl(problem.device)},
             problem);
    };
    if (problem.columns % vector_width != 0 || !moves_in_vectors(problem.rows) || !moves_in_vectors(problem.y)) {
      return launch_with(combine_elements, 1);
    }
    if (problem.rows.type == DType::f32) return launch_with(combine_vectors<float, 4, 1>, vector_width);
    const bool in_f16 = problem.rows.type == DType::f16;
    if (problem.k > 4)
      return launch_with(in_f16 ? combine_vectors<f16, 8, 1> : combine_vectors<bf16, 8, 1>, vector_width);
    launch_with(in_f16 ? combine_vectors<f16, 4, 2> : combine_vectors<bf16, 4, 2>, 2 * vector_width);
  }
};

}  // namespace

void add_gpu_combine(Manifest& manifest) { manifest.add<GpuCombine>(); }

}  // namespace estoc::detail
