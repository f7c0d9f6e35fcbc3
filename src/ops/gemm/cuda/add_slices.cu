#include <estoc/kernel/common/element_epilogue.hpp>
#include <estoc/kernel/common/k_lanes.hpp>
#include <estoc/tile/launch.hpp>

#include "ops/gemm/cuda/add_slices.hpp"

namespace estoc::detail {
namespace {

template <class Value>
__global__ void __launch_bounds__(KLanes::threads) add_and_finish(const __grid_constant__ SliceSums params) {
  const KLanes& lanes = params.lanes;
  arch::wait_for_previous_kernel();
  // Only now, so that the next kernel's CTAs spread evenly over SMs that the products have left.
  arch::allow_next_kernel();
  for (std::uint32_t first = blockIdx.x * lanes.outputs(); first < params.elements;
       first += gridDim.x * lanes.outputs()) {
    const std::uint32_t element = first + own_output(lanes);
    const int slices = element < params.elements ? params.slices : 0;
    Value sum[1] = {};
    ESTOC_NO_UNROLL
    for (int slice = own_lane(lanes); slice < slices; slice += SliceSums::unroll * lanes.count()) {
      Value terms[SliceSums::unroll];
      ESTOC_UNROLL
      for (int i = 0; i < SliceSums::unroll; ++i) {
        const auto own = static_cast<std::uint32_t>(slice + i * lanes.count());
        terms[i] = own < static_cast<std::uint32_t>(slices)
                       ? static_cast<const Value*>(params.partials)[own * params.elements + element]
                       : Value{};
      }
      ESTOC_UNROLL
      for (const Value term : terms) sum[0] = multiply_add(term, Value{1}, sum[0]);
    }
    add_lanes(sum, lanes, arch::shared_memory<LaneSums<Value, 1>>());
    if (slices == 0 || own_lane(lanes) != 0) continue;

    const auto [line, place] = params.columns.divmod(element);
    const auto [matrix, line_in_matrix] = params.rows.divmod(line);
    const int batch = static_cast<int>(matrix), row = static_cast<int>(line_in_matrix),
              column = static_cast<int>(place);
    const EpilogueParams& epilogue = params.epilogue;
    const Value value = epilogue.plain ? sum[0] : finished(epilogue, sum[0], batch, row, column);
    const Matrix& d = epilogue.d.matrix;
    with_stored_type<Value>(
        d.type, [&]<class Stored>(Stored) { d.at<Stored>(batch, row, column) = static_cast<Stored>(value); });
  }
}

}  // namespace

void add_slices(const SliceSums& sums, DType type, Launch shape) {
  const auto as = [&]<class Value>(Value) {
    shape.block = {KLanes::threads};
    shape.shared_bytes = shared_bytes_of<LaneSums<Value, 1>>();
    launch(add_and_finish<Value>, shape, sums);
  };
  type == DType::f64 ? as(double{}) : type == DType::s32 ? as(std::int32_t{}) : as(float{});
}

}  // namespace estoc::detail
