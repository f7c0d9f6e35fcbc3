// Sharing a tile out among threads.
#pragma once

#include <estoc/config.hpp>
#include <estoc/layout/for_kernels.hpp>
#include <estoc/numeric/arithmetic.hpp>

namespace estoc {
namespace detail {

ESTOC_PORTABLE constexpr bool numbers_a_grid(const Layout& layout) {
  return layout.rank() == 2 && cosize(layout) == size(layout) && size(right_inverse(layout)) == size(layout);
}

}  // namespace detail

/// Which thread owns which elements of a `Rows` by `Columns` tile. `Threads` numbers a grid of threads, and `Values`
/// numbers the patch of neighbouring elements that each one takes. That pattern repeats across the tile, then down it.
template <int Rows, int Columns, Layout Threads, Layout Values = row_major(1, 1)>
class Partition {
  static_assert(
      detail::numbers_a_grid(Threads) && detail::numbers_a_grid(Values),
      "a partition's threads and values must each be a grid of rows and columns, numbered from 0 with no gap");

  /// From (row, column) to `thread + threads * value`: once, and then over the whole tile.
  static constexpr Layout pattern = raked_product(Threads, Values);
  static constexpr int pattern_rows = static_cast<int>(size(pattern.mode(0)));
  static constexpr int pattern_columns = static_cast<int>(size(pattern.mode(1)));
  static_assert(Rows % pattern_rows == 0 && Columns % pattern_columns == 0,
                "the threads, each with its patch of values, must divide the tile evenly");
  static constexpr Layout owners =
      blocked_product(pattern, row_major(ceil_div(Rows, pattern_rows), ceil_div(Columns, pattern_columns)));

 public:
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int threads = static_cast<int>(size(Threads));
  static constexpr int count = static_cast<int>(size(owners)) / threads;  ///< Values in each thread.

  /// (thread, value) to the column-major index of an element.
  static constexpr Layout layout = compose(right_inverse(owners), column_major(threads, count));
  static constexpr Layout row_layout = compose(Layout{{Rows, Columns}, {1, 0}}, layout);
  static constexpr Layout column_layout = compose(Layout{{Rows, Columns}, {0, 1}}, layout);

  ESTOC_HOST_DEVICE static constexpr int row(int thread, int value) { return at<row_layout>(thread, value); }
  ESTOC_HOST_DEVICE static constexpr int column(int thread, int value) { return at<column_layout>(thread, value); }
};

/// One thread's share of a tile, in registers. An `Accumulator` has the same members, and serves wherever this does.
template <class T, class Owners>
struct Fragment : Owners {
  T values[Owners::count];
};

}  // namespace estoc
