// The definition of a GEMM, in FP64 on the GPU. Its one refinement is to decode each operand once per tile.
#include <estoc/tile/grid.hpp>

#include "cuda/entries.hpp"
#include "cuda/limited_grid.hpp"
#include "reference/definitions.hpp"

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

/// `operand` is `extent` by `depth`.
ESTOC_DEVICE void decode(Panel& panel, const ScaledMatrix& operand, std::int64_t batch, std::int64_t first,
                         std::int64_t extent, std::int64_t first_k, std::int64_t depth) {
  const bool along_k = operand.values.column_stride == 1;
  const auto k = static_cast<int>(along_k ? threadIdx.x : threadIdx.y);
  for (auto i = static_cast<int>(along_k ? threadIdx.y : threadIdx.x); i < tile; i += side) {
    panel[k][i] = first + i < extent && first_k + k < depth ? value_of(operand, batch, first + i, first_k + k) : 0;
  }
}

__global__ void __launch_bounds__(side* side)
    reference_gemm(const __grid_constant__ GemmProblem problem, Extent tiles) {
  Panels& panels = arch::shared_memory<Panels>();
  for_each_block(tiles, [&](std::int64_t tile_column, std::int64_t tile_row, std::int64_t batch) {
    double sums[spread][spread] = {};
    for (std::int64_t first_k = 0; first_k < problem.k; first_k += side) {
      decode(panels.a, problem.a, batch, tile_row * tile, problem.m, first_k, problem.k);
      decode(panels.b, problem.b.transposed(), batch, tile_column * tile, problem.n, first_k, problem.k);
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
      const std::int64_t row = tile_row * tile + threadIdx.y + i / spread * side;
      const std::int64_t column = tile_column * tile + threadIdx.x + i % spread * side;
      if (row < problem.m && column < problem.n)
        finish_element(problem, batch, row, column, sums[i / spread][i % spread]);
    }
  });
}

class DeviceReferenceGemm final : public GemmKernel {
 public:
  DeviceReferenceGemm()
      : GemmKernel({"reference_gemm_cuda", "gemm", Device::Kind::cuda,
                    "Any floating-point types, scales and strides, accumulated in FP64; sm_80 and later"}) {}

  [[nodiscard]] std::string refusal(const GemmProblem& /*problem*/) const override { return {}; }

  /// Priced at a second more than it takes, so that it runs only when nothing else can.
  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    const double products =
        static_cast<double>(problem.batches * problem.m * problem.n) * static_cast<double>(problem.k);
    return {{.microseconds = 1e6 + products / 1e6}};
  }

  void run(const GemmProblem& problem, const Schedule& /*schedule*/, const Resources& resources) const override {
    const Extent output{problem.n, problem.m, problem.batches};
    const Extent block{tile, tile, 1};
    launch(reference_gemm,
           {.grid = limited_grid(output, block, problem.allowance.max_sms),
            .block = {side, side},
            .shared_bytes = shared_bytes_of<Panels>(),
            .stream = static_cast<cudaStream_t>(resources.stream)},
           problem, blocks_covering(output, block));
  }
};

}  // namespace

void add_gpu_reference_gemm(Manifest& manifest) { manifest.gemms.push_back(std::make_unique<DeviceReferenceGemm>()); }

}  // namespace estoc::detail
