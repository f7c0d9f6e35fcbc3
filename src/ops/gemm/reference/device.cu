// The definition of a GEMM, in FP64 on the GPU. Its one refinement is to decode each operand once per tile.
#include <estoc/tile/grid.hpp>

#include "core/manifest.hpp"
#include "cuda/limited_grid.hpp"
#include "ops/gemm/kernel.hpp"
#include "ops/gemm/reference/definition.hpp"

namespace estoc::detail {
namespace {

constexpr int side = 16;   // Threads along each side of a block, and the depth of a step.
constexpr int spread = 4;  // Elements of D along each side, for each thread.
constexpr int tile = side * spread;

/// One step of an operand, as (k, index along M or N). The padding spreads a column over the banks.
using Panel = double[side][tile + 1];

struct Panels {
  Panel a;
  Panel b;
};

/// Rows of `operand` from `extent` on, and columns from `depth` on, count as zeros.
ESTOC_DEVICE void decode(Panel& panel, const ScaledMatrix& operand, std::int64_t batch, std::int64_t first,
                         std::int64_t extent, std::int64_t first_k, std::int64_t depth) {
  const bool along_k = operand.values.column_stride == 1;
  const auto k = static_cast<int>(along_k ? threadIdx.x : threadIdx.y);
  for (auto i = static_cast<int>(along_k ? threadIdx.y : threadIdx.x); i < tile; i += side) {
    panel[k][i] =
        first + i < extent && first_k + k < depth ? value_of<double>(operand, batch, first + i, first_k + k) : 0;
  }
}

ESTOC_DEVICE void compute_tile(const GemmProblem& problem, std::int64_t batch, Range rows, std::int64_t left) {
  Panels& panels = arch::shared_memory<Panels>();
  const Range depth = depth_of(problem, batch);
  double sums[spread][spread] = {};
  for (std::int64_t first_k = depth.begin; first_k < depth.end; first_k += side) {
    decode(panels.a, problem.a, batch, rows.begin, rows.end, first_k, depth.end);
    decode(panels.b, problem.b.transposed(), batch, left, problem.n, first_k, depth.end);
    __syncthreads();
    for (int k = 0; k < side; ++k) {
      ESTOC_UNROLL
      for (int i = 0; i < spread * spread; ++i) {
        sums[i / spread][i % spread] +=
            panels.a[k][threadIdx.y + i / spread * side] * panels.b[k][threadIdx.x + i % spread * side];
      }
    }
    __syncthreads();
  }
  ESTOC_NO_UNROLL
  for (int i = 0; i < spread * spread; ++i) {
    const std::int64_t row = rows.begin + threadIdx.y + i / spread * side;
    const std::int64_t column = left + threadIdx.x + i % spread * side;
    if (row < rows.end && column < problem.n) finish_element(problem, batch, row, column, sums[i / spread][i % spread]);
  }
}

__global__ void __launch_bounds__(side* side)
    reference_gemm(const __grid_constant__ GemmProblem problem, Extent tiles) {
  for_each_block(tiles, [&](std::int64_t tile_column, std::int64_t tile_row, std::int64_t layer) {
    for_each_part(problem.grouping, layer, {tile_row * tile, min((tile_row + 1) * tile, problem.m)},
                  [&](std::int64_t batch, Range rows) { compute_tile(problem, batch, rows, tile_column * tile); });
  });
}

class DeviceReferenceGemm final : public GemmKernel {
 public:
  DeviceReferenceGemm()
      : GemmKernel("reference_gemm_cuda", Device::Kind::cuda,
                   "Any types, scales, strides and groups, accumulated in FP64; sm_80 and later", Family::reference) {}

  [[nodiscard]] bool takes_operands_of(const GemmProblem& problem) const override { return !problem.needs_preparing(); }

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    const double products =
        static_cast<double>(problem.layers() * problem.m * problem.n) * static_cast<double>(problem.k);
    return {{.microseconds = reference_penalty_microseconds + products / 1e6}};
  }

  void run(const GemmProblem& problem, const Schedule& /*schedule*/, const Resources& resources) const override {
    const Extent output{problem.n, problem.m, problem.layers()};
    const Extent block{tile, tile, 1};
    launch(reference_gemm,
           {.grid = limited_grid(output, block, problem.limits.max_sms),
            .block = {side, side},
            .shared_bytes = shared_bytes_of<Panels>(),
            .stream = static_cast<cudaStream_t>(resources.stream)},
           problem, blocks_covering(output, block));
  }
};

}  // namespace

void add_gpu_reference_gemm(Manifest& manifest) { manifest.add<DeviceReferenceGemm>(); }

}  // namespace estoc::detail
