#include "cuda/repack.hpp"

#include <estoc/detail/element.hpp>
#include <estoc/tile/grid.hpp>

#include "cuda/limited_grid.hpp"

namespace estoc::detail {
namespace {

constexpr int tile = 64;
constexpr int tile_threads_y = 4;

/// Rows are padded by one bank, so that reading down a column has no conflicts.
template <class Word>
struct Patch {
  Word words[tile][tile + ceil_div(4, sizeof(Word))];
};

/// Moves `Word`s or, if they are floating-point, converts through them.
template <class Word>
__global__ void __launch_bounds__(tile* tile_threads_y) repack_tiles(ScaledMatrix from, Matrix to, Extent extent) {
  auto& patch = arch::shared_memory<Patch<Word>>();
  for_each_block(blocks_covering(extent, {tile, tile}), [&](std::int64_t x, std::int64_t y, std::int64_t batch) {
    // Neighbouring threads take neighbouring elements, whichever way the matrix lies.
    const auto for_each_element = [&](const Matrix& matrix, auto visit) {
      constexpr int run = std::is_integral_v<Word> ? tile : 2 * tile_threads_y;  // Conversions are too long to unroll.
      const bool down = matrix.row_stride == 1;
      ESTOC_NO_UNROLL
      for (int first = 0; first < tile; first += run) {
        ESTOC_UNROLL
        for (int step = 0; step < run; step += tile_threads_y) {
          const auto row = static_cast<int>(down ? threadIdx.x : threadIdx.y + first + step);
          const auto column = static_cast<int>(down ? threadIdx.y + first + step : threadIdx.x);
          if (y * tile + row < extent.y && x * tile + column < extent.x) {
            visit(y * tile + row, x * tile + column, patch.words[row][column]);
          }
        }
      }
      __syncthreads();
    };
    for_each_element(from.values, [&](std::int64_t row, std::int64_t column, Word& word) {
      if constexpr (std::is_integral_v<Word>) {
        word = __ldg(&from.values.at<Word>(batch, row, column));
      } else if (from.values.type == DType::e8m0) {
        word = static_cast<float>(from.values.at<e8m0>(batch, row, column));
      } else {
        word = load<Word>(from.values, batch, row, column) * from.scale(batch, row, column);
      }
    });
    for_each_element(to, [&](std::int64_t row, std::int64_t column, Word word) {
      if constexpr (std::is_integral_v<Word>) {
        to.at<Word>(batch, row, column) = word;
      } else {
        store(to, batch, row, column, word);
      }
    });
  });
}

__global__ void clear(std::uint32_t* counters, Extent extent) {
  arch::allow_next_kernel();
  arch::wait_for_previous_kernel();
  for_each_index(extent, [counters](std::int64_t x, std::int64_t /*y*/, std::int64_t /*z*/) { counters[x] = 0; });
}

}  // namespace

void repack(const ScaledMatrix& from, const Matrix& to, const Extent& extent, int max_sms, Stream stream) {
  const auto through = [&]<class Word>(Word) {
    launch(repack_tiles<Word>,
           {.grid = limited_grid(extent, {tile, tile}, max_sms),
            .block = {tile, tile_threads_y},
            .shared_bytes = shared_bytes_of<Patch<Word>>(),
            .stream = static_cast<cudaStream_t>(stream)},
           from, to, extent);
  };
  if (from.values.type != to.type || from.scales.present()) return to.type == DType::f64 ? through(0.0) : through(0.0F);
  switch (size_of(to.type)) {
    case 1: return through(std::uint8_t{});
    case 2: return through(std::uint16_t{});
    case 4: return through(std::uint32_t{});
    case 8: return through(std::uint64_t{});
    default: refuse_type("copying a matrix", to.type, "a type of whole bytes");
  }
}

void clear_counters(std::uint32_t* counters, std::int64_t count, Stream stream) {
  Launch shape = launch_covering({count}, static_cast<cudaStream_t>(stream));
  shape.dependent = true;
  launch(clear, shape, counters, Extent{count});
}

}  // namespace estoc::detail
