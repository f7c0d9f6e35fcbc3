// Multiplying shared tiles with wgmma.
#pragma once

#include <cstdint>

#include <estoc/arch/arch.hpp>
#include <estoc/tile/accumulator.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc {

/// The rows of A that one wgmma takes.
inline constexpr int wgmma_rows = 64;

/// A tile as wgmma reads it, from index `first` of M or N on. A K-major tile has K along its columns, and an MN-major
/// one along its rows.
template <class Tile, arch::Major Major = arch::Major::k>
class MmaOperand {
 public:
  using Element = typename Tile::Element;
  static constexpr arch::Major major = Major;
  static constexpr int depth = Major == arch::Major::k ? Tile::columns : Tile::rows;
  static constexpr int extent = Major == arch::Major::k ? Tile::rows : Tile::columns;

  static_assert(Tile::swizzle_bytes != 0, "a wgmma operand's rows must be 32 bytes, or a multiple of 64");
  static_assert(Major == arch::Major::k || sizeof(Element) == 2, "only 16-bit wgmma operands can be MN-major");

  /// `first` is a multiple of 8 in a K-major tile, and of the slab's width in an MN-major one.
  ESTOC_DEVICE explicit MmaOperand(const Tile& tile, int first = 0)
      : start_((arch::shared_address(tile.elements) & address_mask) / unit + units_to(first, 0)) {}

  /// The same part of a tile that lies `bytes` further on, such as the one in a later stage.
  [[nodiscard]] ESTOC_DEVICE MmaOperand moved_by(std::uint32_t bytes, int times = 1) const {
    MmaOperand moved = *this;
    moved.start_ += bytes / unit * static_cast<std::uint32_t>(times);
    return moved;
  }

  /// The hardware applies the swizzle, so the descriptor holds the offsets from before it.
  [[nodiscard]] ESTOC_DEVICE std::uint64_t descriptor(int k) const {
    constexpr std::uint32_t next_slab = at<Tile::slabs>(0, Tile::slab_columns) * sizeof(Element) / unit;
    constexpr std::uint64_t next_eight_rows = 8 * at<Tile::slabs>(1, 0) * sizeof(Element) / unit;
    constexpr std::uint64_t swizzle_mode = 8 - floor_log2(Tile::swizzle_bytes);
    const std::uint32_t low = start_ + units_to(0, k) + (Major == arch::Major::mn ? next_slab << 16 : 0);
    return swizzle_mode << 62 | next_eight_rows << 32 | low;
  }

 private:
  static constexpr std::uint32_t unit = 16;  // Bytes.
  static constexpr std::uint32_t address_mask = (1 << 18) - 1;

  ESTOC_DEVICE static std::uint32_t units_to(int mn, int k) {
    const int offset = Major == arch::Major::k ? at<Tile::slabs>(mn, k) : at<Tile::slabs>(k, mn);
    return static_cast<std::uint32_t>(offset) / (unit / sizeof(Element));
  }

  std::uint32_t start_;
};

template <int Columns, class Value>
ESTOC_DEVICE void pin(Accumulator<Columns, Value>& sum) {
  ESTOC_UNROLL
  for (int i = 0; i < Columns / 2; ++i) arch::pin(sum.values[i]);
}

/// Starts `sum = a @ b`, or `sum += a @ b`, over the operands' whole depth, as one group. A whole warpgroup calls it.
template <int Columns, class A, class B, class Value>
ESTOC_DEVICE void start_product(Accumulator<Columns, Value>& sum, const A& a, const B& b, bool accumulate) {
  static_assert(A::depth == B::depth, "the operands of a product must be equally deep in K");
  constexpr int step = 32 / sizeof(typename A::Element);
  static_assert(A::depth % step == 0, "wgmma's K must be a multiple of 32 bytes");
  static_assert(A::extent >= wgmma_rows && B::extent >= Columns,
                "wgmma needs 64 rows of A, and all the sum's columns of B");
  arch::wgmma_fence();
  ESTOC_UNROLL
  for (int k = 0; k < A::depth; k += step) {
    arch::wgmma<typename A::Element, typename B::Element, A::major, B::major>(sum.values, a.descriptor(k),
                                                                              b.descriptor(k), accumulate || k > 0);
  }
  arch::wgmma_commit();
}

/// Waits until only the latest `Pending` products are still running. The others' tiles may then be overwritten.
template <int Pending>
ESTOC_DEVICE void wait_for_products() {
  arch::wgmma_wait<Pending>();
}

/// As `wait_for_products`, after which `sum` can be read. None of the pending products may write it.
template <int Pending = 0, int Columns, class Value>
ESTOC_DEVICE void finish_product(Accumulator<Columns, Value>& sum) {
  arch::wgmma_wait<Pending>();
  pin(sum);
}

}  // namespace estoc
