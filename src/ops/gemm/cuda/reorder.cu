#include <estoc/arch/arch.hpp>

#include "ops/gemm/cuda/reorder.hpp"

namespace estoc::detail {
namespace {

struct Window {
  std::uint16_t elements[Reordering::window];
};

/// Elements are scattered in shared memory, since each scattered store to global memory would take a sector of its own.
template <class Bits>
__global__ void __launch_bounds__(Reordering::threads) reorder_rows(const __grid_constant__ Reordering params) {
  auto& window = arch::shared_memory<Window>().elements;
  const auto thread = static_cast<int>(threadIdx.x);
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  for (std::int64_t line = blockIdx.x; line < params.lines; line += gridDim.x) {
    const Bits* const from = &params.from.at<Bits>(line / params.rows, line % params.rows, 0);
    Bits* const to = &params.to.at<Bits>(line / params.rows, line % params.rows, 0);
    for (int first = 0; first < params.depth; first += Reordering::window) {
      for (int k = thread; k < params.depth; k += Reordering::threads) {
        const Bits element = from[k * params.from.column_stride];
        const int place = params.positions[k] - first;
        if (place >= 0 && place < Reordering::window) window[place] = element;
      }
      __syncthreads();
      for (int place = thread; place < min(params.depth - first, Reordering::window); place += Reordering::threads) {
        to[first + place] = static_cast<Bits>(window[place]);
      }
      __syncthreads();
    }
  }
}

}  // namespace

void reorder(const Reordering& params, Launch shape) {
  shape.block = {Reordering::threads};
  shape.shared_bytes = shared_bytes_of<Window>();
  launch(size_of(params.from.type) == 1 ? reorder_rows<std::uint8_t> : reorder_rows<std::uint16_t>, shape, params);
}

}  // namespace estoc::detail
