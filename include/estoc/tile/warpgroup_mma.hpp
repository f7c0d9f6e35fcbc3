// Multiplying shared tiles with wgmma.
#pragma once

#include <cstdint>
#include <type_traits>

#include <estoc/arch/arch.hpp>
#include <estoc/tile/accumulator.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc {

inline constexpr int wgmma_rows = 64;  ///< The rows of A that one wgmma takes.

/// A `SharedTile`, or a view of one, as wgmma reads it from index `first` of M or N on. `Major` says where K runs:
/// along the tile's columns (`k`) or along its rows (`mn`).
template <class Tile, arch::Major Major = arch::Major::k>
class MmaOperand {
  using Slabs = detail::SlabsOf<Tile>;

 public:
  using Element = typename Tile::Element;
  /// The axis that is contiguous in memory. For a transposed view it is not `Major`.
  static constexpr auto major = (Major == arch::Major::k) != Slabs::transposed ? arch::Major::k : arch::Major::mn;
  static constexpr int depth = Major == arch::Major::k ? Tile::columns : Tile::rows;
  static constexpr int extent = Major == arch::Major::k ? Tile::rows : Tile::columns;

  static_assert(Slabs::swizzle_bytes != 0, "a wgmma operand's rows must be 32 bytes, or a multiple of 64");
  static_assert(major == arch::Major::k || sizeof(Element) == 2, "only 16-bit wgmma operands can be MN-major");
  static_assert(major == arch::Major::k || extent % Slabs::columns == 0, "an MN-major view must span whole slabs");

  /// `first` is a multiple of 8 in a K-major tile, and of the slab's width in an MN-major one.
  ESTOC_DEVICE explicit MmaOperand(const Tile& tile, int first = 0)
      : start_((arch::shared_address(Slabs::start(tile)) & address_mask) / unit + units_to(first, 0)) {}

  /// Only to explain the mistake, for which a compiler would print both layouts as raw arrays.
  template <class Other>
  requires(requires { Other::layout; } && !std::is_convertible_v<Other, Tile>)
      ESTOC_DEVICE explicit MmaOperand(const Other& /*tile*/, int /*first*/ = 0) {
    static_assert(sizeof(Other) == 0,
                  "an MmaOperand takes the tile type that it names: for a transpose, write "
                  "MmaOperand(transposed(tile)) or MmaOperand<Tile, arch::Major::mn>(tile)");
  }

  /// The same part of a tile that lies `bytes` further on, such as the one in a later stage.
  [[nodiscard]] ESTOC_DEVICE MmaOperand moved_by(std::uint32_t bytes, int times = 1) const {
    MmaOperand moved = *this;
    moved.start_ += bytes / unit * static_cast<std::uint32_t>(times);
    return moved;
  }

  /// The hardware applies the swizzle, so the descriptor holds the offsets from before it.
  [[nodiscard]] ESTOC_DEVICE std::uint64_t descriptor(int k) const {
    constexpr std::uint32_t next_slab = Slabs::offset(0, Slabs::columns) * sizeof(Element) / unit;
    constexpr std::uint64_t next_eight_rows = 8 * Slabs::swizzle_bytes / unit;
    constexpr std::uint64_t swizzle_mode = 8 - floor_log2(Slabs::swizzle_bytes);
    const std::uint32_t low = start_ + units_to(0, k) + (major == arch::Major::mn ? next_slab << 16 : 0);
    return swizzle_mode << 62 | next_eight_rows << 32 | low;
  }

 private:
  static constexpr std::uint32_t unit = 16;  // Bytes.
  static constexpr std::uint32_t address_mask = (1 << 18) - 1;

  ESTOC_DEVICE static std::uint32_t units_to(int mn, int k) {
    const int offset = major == arch::Major::k ? Slabs::offset(mn, k) : Slabs::offset(k, mn);
    return static_cast<std::uint32_t>(offset) / (unit / sizeof(Element));
  }

  std::uint32_t start_;
};

template <int Columns, class Value>
ESTOC_DEVICE void pin(Accumulator<Columns, Value>& acc) {
  ESTOC_UNROLL
  for (int i = 0; i < Columns / 2; ++i) arch::pin(acc.values[i]);
}

namespace detail {

/// Whether to go on: after a failed assertion, using the operands would only bury its message.
template <int Columns, class A, class B>
ESTOC_DEVICE constexpr bool check_product() {
  constexpr bool are_operands = requires(const B& b) { A::depth + A::extent + b.descriptor(0); };
  static_assert(are_operands, "wgmma takes an MmaOperand, or a RegisterOperand as A; a FragmentA is for mma.sync");
  if constexpr (are_operands) {
    static_assert(A::depth == B::depth,
                  "the operands of a product must be equally deep in K; a tile whose rows are K needs arch::Major::mn");
    static_assert(A::depth * sizeof(typename A::Element) % 32 == 0, "wgmma's K must be a multiple of 32 bytes");
    static_assert(A::extent >= 64 && B::extent >= Columns, "wgmma needs 64 rows of A, and all the sum's columns of B");
  }
  return are_operands;
}

}  // namespace detail

/// Starts `acc = a @ b`, or `acc += a @ b`, over the operands' whole depth, as one group. A whole warpgroup calls it.
template <int Columns, class A, class B, class Value>
ESTOC_DEVICE void start_product(Accumulator<Columns, Value>& acc, const A& a, const B& b, bool accumulate) {
  constexpr bool in_registers = requires { a.registers; };
  static_assert(!in_registers,
                "a RegisterOperand must be a variable that is not const, since wgmma reads it until the wait");
  if constexpr (!in_registers && detail::check_product<Columns, A, B>()) {
    constexpr int step = 32 / sizeof(typename A::Element);
    arch::wgmma_fence();
    ESTOC_UNROLL
    for (int k = 0; k < A::depth; k += step) {
      arch::wgmma<typename A::Element, typename B::Element, A::major, B::major>(acc.values, a.descriptor(k),
                                                                                b.descriptor(k), accumulate || k > 0);
    }
    arch::wgmma_commit();
  }
}

/// Waits until only the latest `Pending` products are still running. The others' tiles may then be overwritten.
template <int Pending>
ESTOC_DEVICE void wait_for_products() {
  arch::wgmma_wait<Pending>();
}

/// As `wait_for_products`, after which `acc` can be read. None of the pending products may write it.
template <int Pending = 0, int Columns, class Value>
ESTOC_DEVICE void finish_product(Accumulator<Columns, Value>& acc) {
  arch::wgmma_wait<Pending>();
  pin(acc);
}

}  // namespace estoc
