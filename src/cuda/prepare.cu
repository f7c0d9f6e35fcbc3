#include "cuda/prepare.hpp"

#include <estoc/tile/grid.hpp>

#include "cuda/limited_grid.hpp"

namespace estoc::detail {
namespace {

constexpr int tile = 64;
constexpr int tile_threads_y = 4;

/// Rows are padded by one bank, so that reading down a column has no conflicts.
template <class Word>
struct Patch {
  Word words[tile][tile + 4 / sizeof(Word)];
};

template <class Word>
__global__ void __launch_bounds__(tile* tile_threads_y) repack_tiles(Matrix from, Matrix to, Extent extent) {
  auto& patch = arch::shared_memory<Patch<Word>>();
  for_each_block(blocks_covering(extent, {tile, tile}), [&](std::int64_t x, std::int64_t y, std::int64_t batch) {
    // Neighbouring threads take neighbouring elements, whichever way the matrix lies.
    const auto for_each_element = [&](const Matrix& matrix, auto visit) {
      const bool down = matrix.row_stride == 1;
      ESTOC_UNROLL
      for (int step = 0; step < tile; step += tile_threads_y) {
        const auto row = static_cast<int>(down ? threadIdx.x : threadIdx.y + step);
        const auto column = static_cast<int>(down ? threadIdx.y + step : threadIdx.x);
        if (y * tile + row < extent.y && x * tile + column < extent.x) {
          visit(matrix.at<Word>(batch, y * tile + row, x * tile + column), patch.words[row][column]);
        }
      }
      __syncthreads();
    };
    for_each_element(from, [](const Word& global, Word& shared) { shared = __ldg(&global); });
    for_each_element(to, [](Word& global, const Word& shared) { global = shared; });
  });
}

__global__ void clear(std::uint32_t* counters, Extent extent) {
  arch::allow_next_kernel();
  arch::wait_for_previous_kernel();
  for_each_index(extent, [counters](std::int64_t x, std::int64_t /*y*/, std::int64_t /*z*/) { counters[x] = 0; });
}

}  // namespace

void repack(const Matrix& from, const Matrix& to, const Extent& extent, int max_sms, Stream stream) {
  launch(size_of(from.type) == 1 ? repack_tiles<std::uint8_t> : repack_tiles<std::uint16_t>,
         {.grid = limited_grid(extent, {tile, tile}, max_sms),
          .block = {tile, tile_threads_y},
          .shared_bytes = shared_bytes_of<Patch<std::uint16_t>>(),
          .stream = static_cast<cudaStream_t>(stream)},
         from, to, extent);
}

void clear_counters(std::uint32_t* counters, std::int64_t count, Stream stream) {
  Launch shape = launch_covering({count}, static_cast<cudaStream_t>(stream));
  shape.dependent = true;
  launch(clear, shape, counters, Extent{count});
}

}  // namespace estoc::detail
