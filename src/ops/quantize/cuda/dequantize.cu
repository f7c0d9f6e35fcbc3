#include <estoc/numeric/fast_divisor.hpp>

#include "core/manifest.hpp"
#include "cuda/repack.hpp"
#include "ops/quantize/cuda/vectors.hpp"

namespace estoc::detail {
namespace {

using Shape = PatchShape<4>;
constexpr int patch_rows = Shape::rows;

/// Each vector of x has one scale.
template <class Narrow>
__global__ void __launch_bounds__(patch_threads)
    dequantize_patches(const __grid_constant__ DequantizeProblem problem, FastDivisor<std::uint64_t> block_rows,
                       FastDivisor<std::uint64_t> block_columns) {
  const ScaledMatrix& x = problem.x;
  for_each_patch<Shape>({problem.columns, problem.rows, problem.batches}, {}, [&](const Patch& patch) {
    const auto column_block = static_cast<std::int64_t>(block_columns.divide(patch.column + x.columns.origin));
    RowVector<Narrow> codes[patch_rows] = {};
    float scales[patch_rows] = {};
    ESTOC_UNROLL
    for (int row = 0; row < patch_rows; ++row) {
      if (row >= patch.lines) continue;
      codes[row] = RowVector<Narrow>::at(x.values, patch.batch, patch.row + row, patch.column);
      scales[row] = x.block_scale(
          patch.batch, static_cast<std::int64_t>(block_rows.divide(patch.row + row + x.rows.origin)), column_block);
    }
    ESTOC_UNROLL
    for (int row = 0; row < patch_rows; ++row) {
      float values[vector_width];
      ESTOC_UNROLL
      for (int i = 0; i < vector_width; ++i) values[i] = static_cast<float>(codes[row].elements[i]) * scales[row];
      if (row < patch.lines) store_vector(values, problem.out, patch.batch, patch.row + row, patch.column);
    }
  });
}

class GpuDequantize final : public StreamingKernel<DequantizeProblem> {
 public:
  GpuDequantize()
      : StreamingKernel(
            "sm80_dequantize", Device::Kind::cuda,
            "Vectors of eight where strides and blocks allow, and else through shared memory; sm_80 and later") {}

  void run(const DequantizeProblem& given, const Schedule& /*schedule*/, const Resources& resources) const override {
    DequantizeProblem problem = given;
    ScaledMatrix& x = problem.x;
    if (x.values.row_stride == 1) {
      std::swap(problem.rows, problem.columns);
      x = x.transposed();
      problem.out = problem.out.transposed();
    }
    const Extent extent{problem.columns, problem.rows, problem.batches};
    if (x.coded() || !moves_in_vectors(x.values) || !moves_in_vectors(problem.out) ||
        problem.columns % vector_width != 0 || !x.columns.uniform_over(vector_width, problem.columns)) {
      return repack(x, problem.out, extent, problem.device, 0, resources.stream);
    }
    launch(x.values.type == DType::e4m3 ? dequantize_patches<e4m3> : dequantize_patches<e5m2>,
           launch_over_patches<Shape>(extent, problem.device, 0, resources.stream), problem,
           FastDivisor(static_cast<std::uint64_t>(x.rows.block)),
           FastDivisor(static_cast<std::uint64_t>(x.columns.block)));
  }
};

}  // namespace

void add_gpu_dequantize(Manifest& manifest) { manifest.add<GpuDequantize>(); }

}  // namespace estoc::detail
