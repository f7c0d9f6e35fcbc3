#include <estoc/kernel/common/element_epilogue.hpp>
#include <estoc/tile/launch.hpp>

#include "ops/gemm/cuda/slice_sums.hpp"

namespace estoc::detail {
namespace {

template <class Value>
__global__ void __launch_bounds__(KLanes::threads) add_and_finish(const __grid_constant__ SliceSums params) {
  for_each_slice_sum<Value>(params, [&](std::uint32_t element, Value sum) {
    const auto [line, place] = params.columns.divmod(element);
    const auto [matrix, line_in_matrix] = params.rows.divmod(line);
    const int batch = static_cast<int>(matrix), row = static_cast<int>(line_in_matrix),
              column = static_cast<int>(place);
    const EpilogueParams& epilogue = params.epilogue;
    const Value value = epilogue.plain ? sum : finished(epilogue, sum, batch, row, column);
    const Matrix& d = epilogue.d.matrix;
    with_stored_type<Value>(
        d.type, [&]<class Stored>(Stored) { d.at<Stored>(batch, row, column) = static_cast<Stored>(value); });
  });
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
