// Loading one operand of the GEMM for sm_80, by cp.async from every thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include <estoc/arch/arch.hpp>
#include <estoc/detail/matrix.hpp>
#include <estoc/tile/partition.hpp>
#include <estoc/tile/tile_cursor.hpp>

namespace estoc::detail {

/// One thread's vectors of 16 bytes, K tile after K tile. What lies past the edge along M or N is not loaded, since its
/// products are never stored. Unlike `copy_tile_async`, it can spread a K tile's copies among the mainloop's
/// other instructions, and start at any element of K.
template <class Tile, arch::Major Major, int Threads>
class Sm80Loader {
  static constexpr bool k_major = Major == arch::Major::k;
  static constexpr int element_bytes = sizeof(typename Tile::Element);
  static constexpr int vector_bytes = 16;
  static constexpr int across = Tile::row_bytes / vector_bytes;
  static constexpr int down = Threads / across;  // From one of a thread's vectors to the next.
  static constexpr int vectors = Tile::rows / down;
  using Owners = Partition<down, Tile::columns, row_major(down, across), row_major(1, vector_bytes / element_bytes)>;
  static_assert(Owners::threads == Threads && is_power_of_two(down) && Tile::rows % down == 0);

 public:
  /// `matrix` has K along its columns. The tile starts at index `first` of `end` along M or N, and at `first_k`.
  ESTOC_DEVICE Sm80Loader(const Matrix& matrix, int batch, int first, int end, int first_k)
      : matrix_(matrix),
        source_(static_cast<const std::byte*>(matrix.data) + matrix.offset(batch, first, first_k) * element_bytes +
                top() * pitch() + left_bytes()),
        landing_(top(), left_bytes() / element_bytes),
        in_bounds_(k_major ? end - first - top()
                           : estoc::min(estoc::min(end - first, Tile::row_bytes) * element_bytes - left_bytes(),
                                        vector_bytes)) {}

  /// Share `index` of `Shares` of a K tile that lies wholly inside K.
  template <int Shares>
  ESTOC_DEVICE void load_share(Tile& tile, int index, bool wanted) const {
    ESTOC_UNROLL
    for (int i = vectors * index / Shares; i < vectors * (index + 1) / Shares; ++i) {
      if (wanted && exists(i)) {
        arch::copy_async<vector_bytes>(&landing_.in(tile, i * down), source(i), k_major ? vector_bytes : in_bounds_);
      }
    }
  }

  /// A K tile of which only the elements from `begin` to `end` count. The others become zeros.
  ESTOC_DEVICE void load_part(Tile& tile, int begin, int end) const {
    const int skipped = k_major ? begin * element_bytes - left_bytes() : 0;
    ESTOC_NO_UNROLL
    for (int i = 0; i < vectors && exists(i); ++i) {
      std::byte* const landing = &landing_.template in<std::byte>(tile, i * down);
      const int k = top() + i * down;
      const int valid = k_major                 ? estoc::min(end * element_bytes - left_bytes(), vector_bytes)
                        : k >= begin && k < end ? in_bounds_
                                                : 0;
      if (valid <= estoc::max(skipped, 0)) {
        *reinterpret_cast<float4*>(landing) = {};
      } else if (skipped <= 0) {
        arch::copy_async<vector_bytes>(landing, source(i), valid);
      } else {
        // cp.async can leave out the end of a vector, but not its start.
        ESTOC_NO_UNROLL
        for (int byte = 0; byte < vector_bytes; ++byte) {
          landing[byte] = byte >= skipped && byte < valid ? source(i)[byte] : std::byte{};
        }
      }
    }
  }

  ESTOC_DEVICE void next_k_tile() { source_ += k_major ? Tile::row_bytes : Tile::rows * pitch(); }

 private:
  ESTOC_DEVICE static int top() { return Owners::row(static_cast<int>(threadIdx.x), 0); }
  ESTOC_DEVICE static int left_bytes() { return Owners::column(static_cast<int>(threadIdx.x), 0) * element_bytes; }
  [[nodiscard]] ESTOC_DEVICE std::int64_t pitch() const {
    return (k_major ? matrix_.row_stride : matrix_.column_stride) * element_bytes;
  }
  [[nodiscard]] ESTOC_DEVICE const std::byte* source(int i) const { return source_ + i * down * pitch(); }
  [[nodiscard]] ESTOC_DEVICE bool exists(int i) const { return in_bounds_ > (k_major ? i * down : 0); }

  const Matrix& matrix_;
  const std::byte* source_;
  TileCursor<Tile> landing_;
  /// If K-major, how many rows are in bounds from this thread's first. Else, how many bytes of each of its vectors are.
  int in_bounds_;
};

}  // namespace estoc::detail
