// Multiplying shared tiles with mma.sync, 16 deep in K at a time. A whole warp makes each call.
// A K-major tile has K along its columns, and an MN-major one along its rows.
#pragma once

#include <cstdint>

#include <estoc/arch/arch.hpp>
#include <estoc/tile/accumulator.hpp>
#include <estoc/tile/shared_tile.hpp>
#include <estoc/tile/thread_index.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc {

/// How much of K one `add_product` takes.
inline constexpr int mma_depth = 16;

/// 16 rows of A, in a warp's registers.
template <class T>
struct FragmentA {
  std::uint32_t pairs[4];
};

/// `Columns` columns of B, in a warp's registers.
template <class T, int Columns>
struct FragmentB {
  static_assert(Columns % 16 == 0 && Columns > 0, "mma.sync's B is loaded in multiples of 16 columns");
  std::uint32_t pairs[Columns / 16][4];
};

namespace detail {

/// Loads a 16x16 square as four 8x8 quarters, in the order in which mma.sync takes its registers.
template <arch::Major Major, bool AlongKFirst, class T, int Rows, int Columns>
ESTOC_DEVICE void load_quarters(std::uint32_t (&pairs)[4], const SharedTile<T, Rows, Columns>& tile, int mn, int k) {
  static_assert(sizeof(T) == 2, "mma.sync takes f16 or bf16");
  static_assert(Rows % 16 == 0 && Columns % 16 == 0, "a tile for mma.sync is a multiple of 16 rows by 16 columns");
  constexpr bool k_major = Major == arch::Major::k;
  constexpr bool across_first = AlongKFirst == k_major;
  // Each lane points at one row of one quarter.
  constexpr Layout rows{{8, 2, 2}, {1, across_first ? 0 : 8, across_first ? 8 : 0}};
  constexpr Layout columns{{8, 2, 2}, {0, across_first ? 8 : 0, across_first ? 0 : 8}};
  const int lane = thread_index() & (warp_threads - 1);
  arch::load_matrices<!k_major>(pairs,
                                &tile((k_major ? mn : k) + at<rows>(lane), (k_major ? k : mn) + at<columns>(lane)));
}

}  // namespace detail

/// Loads A from index `row` of M and `k` of K on, both multiples of 8.
template <arch::Major Major = arch::Major::k, class Tile>
ESTOC_DEVICE FragmentA<typename Tile::Element> load_fragment_a(const Tile& tile, int row, int k) {
  FragmentA<typename Tile::Element> a;
  detail::load_quarters<Major, false>(a.pairs, tile, row, k);
  return a;
}

/// Loads B from index `column` of N and `k` of K on, both multiples of 8.
template <int Columns, arch::Major Major = arch::Major::k, class Tile>
ESTOC_DEVICE FragmentB<typename Tile::Element, Columns> load_fragment_b(const Tile& tile, int column, int k) {
  static_assert(Columns <= (Major == arch::Major::k ? Tile::rows : Tile::columns),
                "B's tile must span all its columns");
  FragmentB<typename Tile::Element, Columns> b;
  ESTOC_UNROLL
  for (int i = 0; i < Columns / 16; ++i) detail::load_quarters<Major, true>(b.pairs[i], tile, column + 16 * i, k);
  return b;
}

/// `sum += a @ b`.
template <class T, int Columns>
ESTOC_DEVICE void add_product(Accumulator<Columns>& sum, const FragmentA<T>& a, const FragmentB<T, Columns>& b) {
  ESTOC_UNROLL
  for (int i = 0; i < Columns / 8; ++i) {
    const std::uint32_t eight_columns[] = {b.pairs[i / 2][i % 2 * 2], b.pairs[i / 2][i % 2 * 2 + 1]};
    Accumulator<8> part = sum.template chunk<8>(i);
    arch::mma_m16n8k16<T>(part.values, a.pairs, eight_columns);
    ESTOC_UNROLL
    for (int j = 0; j < Accumulator<8>::count; ++j) sum.values[i * Accumulator<8>::count + j] = part.values[j];
  }
}

}  // namespace estoc
