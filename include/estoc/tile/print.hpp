// Printing from a kernel, for debugging, on the GPU and on the simulator. On a GPU the text appears at the next
// synchronisation with the host.
#pragma once

#include <cstdio>
#include <type_traits>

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

/// One format for each way in which `print_value` passes a number on.
struct ValueFormats {
  const char* of_signed;
  const char* of_unsigned;
  const char* of_real;
};

/// Prints `before` and then `value` in one call, so that other threads' text cannot come between them. A whole number
/// gets all its digits, where %g would round it to six.
template <class T, class... Before>
ESTOC_DEVICE void print_value(ValueFormats formats, T value, Before... before) {
  if constexpr (std::is_unsigned_v<T>) {
    printf(formats.of_unsigned, before..., static_cast<unsigned long long>(value));
  } else if constexpr (std::is_integral_v<T>) {
    printf(formats.of_signed, before..., static_cast<long long>(value));
  } else {
    const auto real = static_cast<double>(value);
    const double magnitude = real < 0 ? -real : real;
    const long long whole = magnitude >= 1e6 && magnitude < 1e15 ? static_cast<long long>(real) : 0;
    if (whole != 0 && static_cast<double>(whole) == real) {
      printf(formats.of_signed, before..., whole);
    } else {
      printf(formats.of_real, before..., real);
    }
  }
}

/// A tensor whose layout has other than two modes takes one index, which runs down the first column first.
template <class Tile>
ESTOC_DEVICE auto element_to_print(const Tile& tile, int row, int column) {
  constexpr bool takes_one_index = requires {
    requires unswizzled(Tile::layout)
    .rank() != 2;
  };
  if constexpr (takes_one_index) {
    return tile(row + column * Tile::rows);
  } else {
    return tile(row, column);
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
/// a barrier if others wrote the tile. The rows are a layout's first mode, so a tensor of rank 1 is a column.
template <class Tile>
ESTOC_DEVICE void print_tile(const Tile& tile) {
  constexpr bool has_constant_size = requires { typename std::integral_constant<int, Tile::rows>; };
  static_assert(has_constant_size,
                "print_tile takes a tile of constant size: cut one from a matrix with tile_of<Rows, Columns>");
  if constexpr (has_constant_size) {
    constexpr bool has_edge = requires { tile.valid_rows; };
    for (int row = 0; row < Tile::rows; ++row) {
      for (int column = 0; column < Tile::columns; ++column) {
        bool exists = true;
        if constexpr (has_edge) exists = tile.contains(row, column);
        if (exists) {
          detail::print_value({" %8lld", " %8llu", " %8g"}, detail::element_to_print(tile, row, column));
        } else {
          printf("        .");
        }
      }
      printf("\n");
    }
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
    detail::print_value({"thread %d, value %d: (%d, %d) = %lld\n", "thread %d, value %d: (%d, %d) = %llu\n",
                         "thread %d, value %d: (%d, %d) = %g\n"},
                        fragment.values[i], thread, i, Share::row(thread % threads, i),
                        Share::column(thread % threads, i));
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
