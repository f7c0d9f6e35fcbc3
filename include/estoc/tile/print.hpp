// Printing from a kernel, for debugging, on the GPU and on the simulator. On a GPU the text appears at the next
// synchronisation with the host.
#pragma once

#include <cstdio>

#include <estoc/layout/for_kernels.hpp>
#include <estoc/tile/register_operand.hpp>
#include <estoc/tile/thread_index.hpp>
#include <estoc/tile/warp_mma.hpp>

namespace estoc {
namespace detail {

ESTOC_PORTABLE void print_tuple(const Tuple& tuple) {
  for (int leaf = 0; leaf < tuple.leaf_count; ++leaf) {
    if (leaf > 0) printf(",");
    for (int i = 0; i < tuple.opens[leaf]; ++i) printf("(");
    printf("%lld", static_cast<long long>(tuple.leaves[leaf]));
    for (int i = 0; i < tuple.closes[leaf]; ++i) printf(")");
  }
}

/// An MMA operand's registers as separate values, in the form that `print_fragment` takes. `L` maps (lane, value) to an
/// element's column-major index in a tile of `Rows` rows.
template <class T, int Rows, Layout L>
struct UnpackedOperand {
  static constexpr Layout layout = L;
  static constexpr int count = static_cast<int>(size(L.mode(1)));

  ESTOC_DEVICE explicit UnpackedOperand(const void* registers) {
    memcpy(static_cast<void*>(values), registers, sizeof values);
  }

  ESTOC_DEVICE static int row(int lane, int value) { return at<L>(lane, value) % Rows; }
  ESTOC_DEVICE static int column(int lane, int value) { return at<L>(lane, value) / Rows; }

  T values[count];
};

}  // namespace detail

/// A constant `Layout` or `SwizzledLayout`, as `to_string` writes it, and a new line. One thread calls it.
template <auto L>
ESTOC_DEVICE void print_layout() {
  constexpr Layout plain = detail::unswizzled(L);
  constexpr bool is_swizzled = requires { L.swizzle; };
  if constexpr (is_swizzled) {
    constexpr Swizzle swizzle = L.swizzle;
    printf("compose(swizzle(%d,%d,%d),", swizzle.bits, swizzle.base, swizzle.shift);
  }
  detail::print_tuple(plain.shape);
  printf(":");
  detail::print_tuple(plain.stride);
  printf(is_swizzled ? ")\n" : "\n");
}

/// A tensor or a `GlobalTile`, a row to a line, with a dot for each element beyond the edge. One thread calls it, after
/// a barrier if others wrote the tile.
template <class Tile>
ESTOC_DEVICE void print_tile(const Tile& tile) {
  constexpr bool has_edge = requires { tile.valid_rows; };
  for (int row = 0; row < Tile::rows; ++row) {
    for (int column = 0; column < Tile::columns; ++column) {
      bool exists = true;
      if constexpr (has_edge) exists = tile.contains(row, column);
      if (exists) {
        printf(" %8g", static_cast<double>(tile(row, column)));
      } else {
        printf("        .");
      }
    }
    printf("\n");
  }
}

/// This thread's values of a `Fragment` or an `Accumulator`, with their places in the tile. Each is a whole line, so
/// any number of threads may call it at once.
template <class Share>
ESTOC_DEVICE void print_fragment(const Share& fragment) {
  constexpr int threads = static_cast<int>(size(Share::layout)) / Share::count;
  const int thread = thread_index();
  ESTOC_UNROLL
  for (int i = 0; i < Share::count; ++i) {
    printf("thread %d, value %d: (%d, %d) = %g\n", thread, i, Share::row(thread % threads, i),
           Share::column(thread % threads, i), static_cast<double>(fragment.values[i]));
  }
}

/// The same for an operand in registers. A place is (index along M or N, index along K).
template <class T, int Depth>
ESTOC_DEVICE void print_fragment(const RegisterOperand<T, Depth>& a) {
  print_fragment(detail::UnpackedOperand<T, 16, RegisterOperand<T, Depth>::layout>(a.registers));
}

template <class T>
ESTOC_DEVICE void print_fragment(const FragmentA<T>& a) {
  print_fragment(detail::UnpackedOperand<T, 16, RegisterOperand<T, mma_depth_of<T>>::layout>(a.pairs));
}

template <class T, int Columns>
ESTOC_DEVICE void print_fragment(const FragmentB<T, Columns>& b) {
  constexpr int packed = 4 / sizeof(T);
  constexpr Layout layout{{{4, 8}, {packed, 2, Columns / 8}},
                          {{packed * Columns, 1}, {Columns, 4 * packed * Columns, 8}}};
  print_fragment(detail::UnpackedOperand<T, Columns, layout>(b.pairs));
}

}  // namespace estoc
