// The weighted sum of each token's rows. A thread owns some neighbouring columns of one token, so nothing is added by
// atomics, and the order of the additions is that of the slots.
#include "core/manifest.hpp"
#include "ops/moe/problem.hpp"
#include "ops/quantize/cuda/vectors.hpp"

namespace estoc::detail {
namespace {

constexpr int combine_threads = 128;

/// Calls `visit(token, column)` for this thread's runs of `Width` columns.
template <int Width, class Visit>
ESTOC_DEVICE void for_each_run(const CombineProblem& problem, Visit visit) {
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  for_each_index({problem.columns / Width, problem.tokens, 1},
                 [&](std::int64_t run, std::int64_t token, std::int64_t /*layer*/) { visit(token, run * Width); });
}

template <class Word>
__global__ void __launch_bounds__(combine_threads) combine_vectors(const __grid_constant__ CombineProblem problem) {
  constexpr int in_flight = 16 / sizeof(Word);  // Slots whose loads are all issued before any is used.
  for_each_run<vector_width>(problem, [&](std::int64_t token, std::int64_t column) {
    float sums[vector_width] = {};
    for (std::int64_t first = 0; first < problem.k; first += in_flight) {
      std::int64_t rows[in_flight];
      float weights[in_flight];
      RowVector<Word> terms[in_flight];
      ESTOC_UNROLL
      for (int j = 0; j < in_flight; ++j) {
        rows[j] = first + j < problem.k ? problem.row_of(token, first + j) : -1;
      }
      ESTOC_UNROLL
      for (int j = 0; j < in_flight; ++j) {
        terms[j] = rows[j] < 0 ? RowVector<Word>{} : RowVector<Word>::load(&problem.rows.at<Word>(0, rows[j], 0) + column);
      }
      ESTOC_UNROLL
      for (int j = 0; j < in_flight; ++j) weights[j] = rows[j] < 0 ? 0 : problem.weight_of(token, first + j);
      const auto add_as = [&](DType type) {
        ESTOC_UNROLL
        for (int i = 0; i < in_flight * vector_width; ++i) {
          float& sum = sums[i % vector_width];
          sum = fmaf(weights[i / vector_width], terms[i / vector_width].value(i % vector_width, type), sum);
        }
      };
      sizeof(Word) == 2 && problem.rows.type == DType::f16 ? add_as(DType::f16) : add_as(DType::bf16);
    }
    store_vector(sums, problem.y, 0, token, column);
  });
}

__global__ void __launch_bounds__(combine_threads) combine_elements(const __grid_constant__ CombineProblem problem) {
  for_each_run<1>(problem, [&](std::int64_t token, std::int64_t column) {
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
    const bool in_vectors =
        problem.columns % vector_width == 0 && moves_in_vectors(problem.rows) && moves_in_vectors(problem.y);
    const Extent runs{in_vectors ? problem.columns / vector_width : problem.columns, problem.tokens};
    const Extent block = choose_block(runs, combine_threads);
    launch(!in_vectors                       ? combine_elements
           : problem.rows.type == DType::f32 ? combine_vectors<float>
                                             : combine_vectors<std::uint16_t>,
           {.grid = limited_grid(runs, block, problem.limits.max_sms),
            .block = to_dim3(block),
            .stream = static_cast<cudaStream_t>(resources.stream),
            .dependent = supports_pdl(problem.device)},
           problem);
  }
};

}  // namespace

void add_gpu_combine(Manifest& manifest) { manifest.add<GpuCombine>(); }

}  // namespace estoc::detail
