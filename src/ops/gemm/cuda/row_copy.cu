#include <estoc/tile/grid.hpp>

#include "cuda/limited_grid.hpp"
#include "cuda/pdl.hpp"
#include "ops/gemm/row_copy.hpp"

namespace estoc::detail {
namespace {

template <class Bits>
__global__ void copy_picked_rows(const __grid_constant__ RowCopy copy) {
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  const std::int64_t step = std::int64_t{gridDim.x} * blockDim.y;
  for (std::int64_t row = std::int64_t{blockIdx.x} * blockDim.y + threadIdx.y; row < copy.rows; row += step) {
    copy.copy<Bits>(row, threadIdx.x, blockDim.x);
  }
}

}  // namespace

void gpu::copy_rows(const RowCopy& copy, Device device, int max_sms, Stream stream) {
  copy.in_widest_units([&]<class Bits>(Bits, const RowCopy& in_units) {
    const Extent block = choose_block({in_units.columns, in_units.rows}, 256);
    launch(copy_picked_rows<Bits>,
           {.grid = limited_grid({in_units.rows}, {block.y}, max_sms),
            .block = to_dim3(block),
            .stream = static_cast<cudaStream_t>(stream),
            .dependent = supports_pdl(device)},
           in_units);
  });
}

}  // namespace estoc::detail
