// Loading one operand of the GEMM for sm_80, by cp.async from every thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include <estoc/arch/arch.hpp>
#include <estoc/detail/matrix.hpp>
#include <estoc/numeric/arithmetic.hpp>
#include <estoc/tile/swizzled_cursor.hpp>

namespace estoc::detail {

/// One thread's pieces of 16 bytes, K block after K block. What lies past the edge along M or N is not loaded, since
/// those sums go nowhere.
template <class Tile, arch::Major Major, int Threads, int ElementBytes>
class Sm80Loader {
  static constexpr bool k_major = Major == arch::Major::k;
  static constexpr int piece = 16;
  static constexpr int across = Tile::row_bytes / piece;
  static constexpr int down = Threads / across;
  static constexpr int pieces = Tile::rows / down;
  static_assert(Threads % across == 0 && is_power_of_two(down) && Tile::rows % down == 0);

 public:
  /// `matrix` has K along its columns. The tile starts at index `first` of `end` along M or N, and at `first_k`.
  ESTOC_DEVICE Sm80Loader(const void* first_stage, const Tile& tile, const Matrix& matrix, int batch, int first,
                          int end, int first_k)
      : matrix_(matrix),
        source_(static_cast<const std::byte*>(matrix.data) + matrix.offset(batch, first, first_k) * ElementBytes +
                top() * pitch() + left()),
        landing_(first_stage, tile, top(), left()),
        room_(k_major ? end - first - top()
                      : estoc::min(estoc::min(end - first, Tile::row_bytes) * ElementBytes - left(), piece)) {}

  /// Share `index` of `Shares` of a block that lies wholly inside K.
  template <int Shares>
  ESTOC_DEVICE void load_share(std::byte* stage, int index, bool wanted) const {
    ESTOC_UNROLL
    for (int i = pieces * index / Shares; i < pieces * (index + 1) / Shares; ++i) {
      if (wanted && exists(i))
        arch::copy_async<piece>(landing_.at<std::byte>(stage, i * down), source(i), k_major ? piece : room_);
    }
  }

  /// A block of which only the elements from `begin` to `end` along K count. The others become zeros.
  ESTOC_DEVICE void load_part(std::byte* stage, int begin, int end) const {
    const int skipped = k_major ? begin * ElementBytes - left() : 0;
    ESTOC_NO_UNROLL
    for (int i = 0; i < pieces && exists(i); ++i) {
      auto* const landing = landing_.at<std::byte>(stage, i * down);
      const int k = top() + i * down;
      const int valid = k_major ? estoc::min(end * ElementBytes - left(), piece) : k >= begin && k < end ? room_ : 0;
      if (valid <= estoc::max(skipped, 0)) {
        *reinterpret_cast<float4*>(landing) = {};
      } else if (skipped <= 0) {
        arch::copy_async<piece>(landing, source(i), valid);
      } else {
        // cp.async can leave out the end of a piece, but not its start.
        ESTOC_NO_UNROLL
        for (int byte = 0; byte < piece; ++byte)
          landing[byte] = byte >= skipped && byte < valid ? source(i)[byte] : std::byte{};
      }
    }
  }

  ESTOC_DEVICE void next_block() { source_ += k_major ? Tile::row_bytes : Tile::rows * pitch(); }

 private:
  ESTOC_DEVICE static int top() { return static_cast<int>(threadIdx.x / across); }
  ESTOC_DEVICE static int left() { return static_cast<int>(threadIdx.x % across) * piece; }
  [[nodiscard]] ESTOC_DEVICE std::int64_t pitch() const {
    return (k_major ? matrix_.row_stride : matrix_.column_stride) * ElementBytes;
  }
  [[nodiscard]] ESTOC_DEVICE const std::byte* source(int i) const { return source_ + i * down * pitch(); }
  [[nodiscard]] ESTOC_DEVICE bool exists(int i) const { return room_ > (k_major ? i * down : 0); }

  const Matrix& matrix_;
  const std::byte* source_;
  SwizzledCursor landing_;
  int room_;  // Before the edge: rows from this thread's first or, if MN-major, bytes of its pieces.
};

}  // namespace estoc::detail
