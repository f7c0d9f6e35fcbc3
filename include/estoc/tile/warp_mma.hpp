// Multiplying shared tiles with mma.sync, 32 bytes deep in K at a time. A whole warp makes each call.
// A K-major tile has K along its columns, and an MN-major one along its rows. Only 16-bit tiles can be MN-major.
#pragma once

#include <cstdint>

#include <estoc/arch/arch.hpp>
#include <estoc/tile/accumulator.hpp>
#include <estoc/tile/shared_tile.hpp>
#include <estoc/tile/thread_index.hpp>
#include <estoc/tile/tile_cursor.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc {

/// How much of K one `add_product` takes: of any type, and of a 16-bit one.
template <class T>
inline constexpr int mma_depth_of = 32 / sizeof(T);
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

template <class Tile>
ESTOC_HOST_DEVICE constexpr bool has_contiguous_rows() {
  constexpr bool has_layout = requires { Tile::layout; };
  if constexpr (has_layout) {
    return at<Tile::layout>(0, 1) == 1;
  } else {
    return true;
  }
}

/// ldmatrix loads 16 rows by 32 bytes as four quarters, and each lane points at one row of one quarter. mma.sync takes
/// A's quarters along M first, and B's along K first.
template <class Tile, arch::Major Major, bool AlongKFirst>
struct Quarters {
  using Element = typename Tile::Element;
  static constexpr bool k_major = Major == arch::Major::k;
  static constexpr int width = mma_depth_of<Element> / 2;
  static_assert(sizeof(Element) <= 4 && (k_major || sizeof(Element) == 2),
                "mma.sync takes f16 or bf16 in either order, and 8-bit types or tf32 if they are K-major");
  static_assert(Tile::rows % 16 == 0 && Tile::columns % (2 * width) == 0,
                "a tile for mma.sync is a multiple of 16 rows by 32 bytes");
  static_assert(has_contiguous_rows<Tile>(),
                "ldmatrix reads contiguous rows: in place of transposed(tile), give the tile and arch::Major::mn");

  static constexpr bool across_first = AlongKFirst == k_major;
  static constexpr Layout rows{{8, 2, 2}, {1, across_first ? 0 : 8, across_first ? 8 : 0}};
  static constexpr Layout columns{{8, 2, 2}, {0, across_first ? width : 0, across_first ? 0 : width}};

  ESTOC_DEVICE static int lane() { return thread_index() & (warp_threads - 1); }

  ESTOC_DEVICE static void load(std::uint32_t (&pairs)[4], const Tile& tile, int mn, int k) {
    arch::load_matrices<!k_major>(
        pairs, &tile((k_major ? mn : k) + at<rows>(lane()), (k_major ? k : mn) + at<columns>(lane())));
  }

  ESTOC_DEVICE static TileCursor<Tile> cursor(int mn) {
    return {(k_major ? mn : 0) + at<rows>(lane_index()), (k_major ? 0 : mn) + at<columns>(lane_index())};
  }

  ESTOC_DEVICE static void load(std::uint32_t (&pairs)[4], const TileCursor<Tile>& cursor, const Tile& tile, int mn,
                                int k) {
    arch::load_matrices<!k_major>(pairs, &cursor.in(tile, k_major ? mn : k, k_major ? k : mn));
  }
};

}  // namespace detail

/// Loads A from index `row` of M, a multiple of 8, and `k` of K, a multiple of 16 bytes, on.
template <arch::Major Major = arch::Major::k, class Tile>
ESTOC_DEVICE FragmentA<typename Tile::Element> load_fragment_a(const Tile& tile, int row, int k) {
  FragmentA<typename Tile::Element> a;
  detail::Quarters<Tile, Major, false>::load(a.pairs, tile, row, k);
  return a;
}

/// Loads B from index `column` of N, a multiple of 8, and `k` of K, a multiple of 16 bytes, on.
template <int Columns, arch::Major Major = arch::Major::k, class Tile>
ESTOC_DEVICE FragmentB<typename Tile::Element, Columns> load_fragment_b(const Tile& tile, int column, int k) {
  static_assert(Columns <= (Major == arch::Major::k ? Tile::rows : Tile::columns),
                "B's tile must span all its columns");
  FragmentB<typename Tile::Element, Columns> b;
  ESTOC_UNROLL
  for (int i = 0; i < Columns / 16; ++i)
    detail::Quarters<Tile, Major, true>::load(b.pairs[i], tile, column + 16 * i, k);
  return b;
}

/// As `load_fragment_a` and `load_fragment_b`, for a mainloop that loads the same rows and columns from stage after
/// stage. It holds a `TileCursor` in each operand, so the block must be one-dimensional, and an MN-major operand's
/// fragments must all lie in one slab.
template <class ATile, class BTile, arch::Major AMajor = arch::Major::k, arch::Major BMajor = arch::Major::k>
class FragmentLoader {
  using AQuarters = detail::Quarters<ATile, AMajor, false>;
  using BQuarters = detail::Quarters<BTile, BMajor, true>;

 public:
  /// The warp's first row and column. They, and the distances below, are multiples of 16, or of 32 bytes along K.
  ESTOC_DEVICE FragmentLoader(int row, int column) : a_(AQuarters::cursor(row)), b_(BQuarters::cursor(column)) {}

  ESTOC_DEVICE void load(FragmentA<typename ATile::Element>& a, const ATile& tile, int rows_on, int k) const {
    AQuarters::load(a.pairs, a_, tile, rows_on, k);
  }

  template <int Columns>
  ESTOC_DEVICE void load(FragmentB<typename BTile::Element, Columns>& b, const BTile& tile, int k) const {
    ESTOC_UNROLL
    for (int i = 0; i < Columns / 16; ++i) BQuarters::load(b.pairs[i], b_, tile, 16 * i, k);
  }

 private:
  TileCursor<ATile> a_;
  TileCursor<BTile> b_;
};

/// `acc += a @ b`, for any pair of types that `arch::mma` takes.
template <class T, int Columns, class U = T, class Value = float>
ESTOC_DEVICE void add_product(Accumulator<Columns, Value>& acc, const FragmentA<T>& a, const FragmentB<U, Columns>& b) {
  ESTOC_UNROLL
  for (int i = 0; i < Columns / 8; ++i) {
    const std::uint32_t eight_columns[] = {b.pairs[i / 2][i % 2 * 2], b.pairs[i / 2][i % 2 * 2 + 1]};
    Accumulator<8, Value> part = acc.template chunk<8>(i);
    arch::mma<T, U>(part.values, a.pairs, eight_columns);
    acc.set_chunk(i, part);
  }
}

/// Only to explain the mistake of giving mma.sync one of wgmma's operands.
template <int Columns, class Value, class A, class B>
requires(
    requires { A::extent; } || requires { B::extent; })
    ESTOC_DEVICE void add_product(Accumulator<Columns, Value>& /*acc*/, const A& /*a*/, const B& /*b*/) {
  static_assert(sizeof(A) == 0, "mma.sync takes a FragmentA and a FragmentB; wgmma's operands go to start_product");
}

}  // namespace estoc
