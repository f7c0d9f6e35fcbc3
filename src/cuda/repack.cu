#include "cuda/repack.hpp"

#include <estoc/detail/scaled_element.hpp>
#include <estoc/tile/grid.hpp>

#include "cuda/limited_grid.hpp"
#include "cuda/pdl.hpp"

namespace estoc::detail {
namespace {

constexpr int tile = repack_tile;
constexpr int tile_threads_y = 4;

/// Rows are padded by one bank, so that reading down a column has no conflicts.
template <class Word>
struct Patch {
  Word words[tile][tile + ceil_div(4, sizeof(Word))];
};

/// One thread's elements of a tile. Neighbouring threads take neighbouring elements, whichever way the matrix lies.
class OwnElements {
 public:
  static constexpr int most = tile / tile_threads_y;

  ESTOC_DEVICE OwnElements(const Matrix& matrix, std::int64_t rows_left, std::int64_t columns_left)
      : down_(matrix.row_stride == 1) {
    const auto lines = static_cast<int>(min(down_ ? columns_left : rows_left, tile) - threadIdx.y);
    count = threadIdx.x < (down_ ? rows_left : columns_left) && lines > 0 ? ceil_div(lines, tile_threads_y) : 0;
  }

  [[nodiscard]] ESTOC_DEVICE int row(int i) const { return down_ ? place() : line(i); }
  [[nodiscard]] ESTOC_DEVICE int column(int i) const { return down_ ? line(i) : place(); }
  /// From one element to the next.
  [[nodiscard]] ESTOC_DEVICE std::int64_t step(const Matrix& matrix) const {
    return tile_threads_y * (down_ ? matrix.column_stride : matrix.row_stride);
  }

  int count;

 private:
  ESTOC_DEVICE static int place() { return static_cast<int>(threadIdx.x); }
  ESTOC_DEVICE static int line(int i) { return static_cast<int>(threadIdx.y) + i * tile_threads_y; }

  bool down_;
};

/// Moves `Word`s or, if they are floating-point, converts through them.
template <class Word>
__global__ void __launch_bounds__(tile* tile_threads_y) repack_tiles(ScaledMatrix from, Matrix to, Extent extent) {
  auto& patch = arch::shared_memory<Patch<Word>>();
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  for_each_block(blocks_covering(extent, {tile, tile}), [&](std::int64_t x, std::int64_t y, std::int64_t batch) {
    const std::int64_t top = y * tile, left = x * tile;
    const OwnElements read(from.values, extent.y - top, extent.x - left);
    const OwnElements written(to, extent.y - top, extent.x - left);
    if constexpr (std::is_integral_v<Word>) {
      const Word* source = &from.values.at<Word>(batch, top + read.row(0), left + read.column(0));
      Word held[OwnElements::most];  // So that all the loads are in flight together.
      ESTOC_UNROLL
      for (int i = 0; i < OwnElements::most; ++i, source += read.step(from.values))
        held[i] = i < read.count ? *source : 0;
      ESTOC_UNROLL
      for (int i = 0; i < OwnElements::most; ++i) patch.words[read.row(i)][read.column(i)] = held[i];
      __syncthreads();
      Word* target = &to.at<Word>(batch, top + written.row(0), left + written.column(0));
      ESTOC_UNROLL
      for (int i = 0; i < OwnElements::most; ++i, target += written.step(to)) {
        if (i < written.count) *target = patch.words[written.row(i)][written.column(i)];
      }
    } else {
      ESTOC_NO_UNROLL
      for (int i = 0; i < read.count; ++i) {
        const std::int64_t row = top + read.row(i), column = left + read.column(i);
        patch.words[read.row(i)][read.column(i)] = from.values.type == DType::e8m0
                                                       ? static_cast<float>(from.values.at<e8m0>(batch, row, column))
                                                       : value_of<Word>(from, batch, row, column);
      }
      __syncthreads();
      ESTOC_NO_UNROLL
      for (int i = 0; i < written.count; ++i) {
        store(to, batch, top + written.row(i), left + written.column(i),
              patch.words[written.row(i)][written.column(i)]);
      }
    }
    __syncthreads();
  });
}

__global__ void clear(std::uint32_t* counters, Extent extent) {
  arch::allow_next_kernel();
  arch::wait_for_previous_kernel();
  for_each_index(extent, [counters](std::int64_t x, std::int64_t /*y*/, std::int64_t /*z*/) { counters[x] = 0; });
}

}  // namespace

void repack(const ScaledMatrix& from, const Matrix& to, const Extent& extent, Device device, int max_sms,
            Stream stream) {
  const auto through = [&]<class Word>(Word) {
    launch(repack_tiles<Word>,
           {.grid = limited_grid(extent, {tile, tile}, max_sms),
            .block = {tile, tile_threads_y},
            .shared_bytes = shared_bytes_of<Patch<Word>>(),
            .stream = static_cast<cudaStream_t>(stream),
            .dependent = supports_pdl(device)},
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
