// With few rows, time goes on reading B. These read it once, where it lies, and widen it in registers.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/vector/lines.hpp"
#include "ops/gemm/cpu/routines.hpp"

namespace estoc::detail::cpu {

/// `Count` neighbouring rows of a row-major matrix, read side by side. Past the region's end the last row repeats.
/// With one row of A, eight streams and the hardware's own prefetcher are fastest. With more, the arithmetic between
/// reads leaves time to fetch the next group.
template <class Unit, class T, int Count, bool FetchesAhead>
class RowGroup {
 public:
  using Floats = Chunk<Unit>;

  RowGroup(const ScaledMatrix& matrix, const Region& region, std::int64_t first)
      : columns_(region.columns), next_group_(Count * matrix.values.row_stride) {
    for (int i = 0; i < Count; ++i) {
      const std::int64_t row = region.top + min(first + i, region.rows - 1);
      rows_[i] = &matrix.values.at<T>(region.batch, row, region.left);
      walks_[i] = ScaleWalk<Unit>(matrix, region.batch, row, region.left);
    }
  }

  /// Moves on to the next run of columns over which no row's scale changes. False at the end.
  bool next_run() {
    begin_ = end_;
    if (begin_ == columns_) return false;
    end_ += min(columns_ - begin_, walks_[0].remaining());
#pragma GCC unroll 8
    for (int i = 0; i < Count; ++i) {
      scales_[i] = walks_[i].scale() * widening_factor<Unit, T>;
      walks_[i].advance(end_ - begin_);
    }
    return true;
  }

  [[nodiscard]] float scale(int row) const { return scales_[row]; }

  /// Calls `visit(column, chunks)` along the run, with each row's chunk at that column, not yet scaled.
  template <class Visit>
  void for_each_chunk(Visit visit) const {
    std::array<Floats, Count> chunks;
    std::int64_t column = begin_;
    for (; column + Floats::size <= end_; column += Floats::size) {
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) {
        for (std::int64_t at = 0; FetchesAhead && at < Floats::size; at += cache_line_bytes / sizeof(T)) {
          __builtin_prefetch(rows_[i] + column + next_group_ + at, 0, 2);
        }
        chunks[i] = Floats::widen(rows_[i] + column);
      }
      visit(column, chunks);
    }
    if (column == end_) [[likely]]
      return;
    std::array<std::array<T, Floats::size>, Count> padded{};
    for (int i = 0; i < Count; ++i) std::memcpy(&padded[i], rows_[i] + column, (end_ - column) * sizeof(T));
#pragma GCC unroll 8
    for (int i = 0; i < Count; ++i) chunks[i] = Floats::widen(padded[i].data());
    visit(column, chunks);
  }

 private:
  std::array<const T*, Count> rows_;
  std::array<ScaleWalk<Unit>, Count> walks_;
  std::array<float, Count> scales_;
  std::int64_t columns_;
  std::int64_t next_group_;
  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
};

/// For B contiguous along K, given as its transpose: each sum is a dot product.
template <class Unit, class T, int Rows>
[[gnu::noinline, gnu::flatten]] void add_dot_products(const Panels<RealOf<Unit>>& a, std::int64_t rows,
                                                      const ScaledMatrix& b, const Region& region,
                                                      const Panels<RealOf<Unit>>& sums) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return add_dot_products<Unit, T, Rows - 1>(a, rows, b, region, sums);
  }
  constexpr int count = Rows == 1 ? 8 : Unit::registers / 8;
  for (std::int64_t first = 0; first < region.rows; first += count) {
    using Dots = std::array<typename Unit::Vector, Rows * count>;
    Dots totals{};
    for (RowGroup<Unit, T, count, (Rows > 1)> group(b, region, first); group.next_run();) {
      Dots dots{};
      group.for_each_chunk([&](std::int64_t k, const auto& chunks) {
#pragma GCC unroll 8
        for (int row = 0; row < Rows; ++row) {
          const auto a_chunk = Chunk<Unit>::load(a.data + row * a.row_pitch + k);
#pragma GCC unroll 8
          for (int i = 0; i < count; ++i) {
            auto& dot = dots[row * count + i];
            dot = Unit::multiply_add(a_chunk.high, chunks[i].high, Unit::multiply_add(a_chunk.low, chunks[i].low, dot));
          }
        }
      });
#pragma GCC unroll 16
      for (int i = 0; i < Rows * count; ++i) {
        totals[i] = Unit::multiply_add(dots[i], Chunk<Unit>::all(group.scale(i % count)).low, totals[i]);
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < Rows * count; ++i) {
      sums.data[i / count * sums.row_pitch + first + i % count] += sum_of_lanes<Unit>(totals[i]);
    }
  }
}

/// For B contiguous along N: each row of sums gains multiples of B's rows, `Count` at a time.
template <class Unit, class T, int Count, int MostRows>
[[gnu::noinline, gnu::flatten]] void add_row_multiples(const Panels<RealOf<Unit>>& a, std::int64_t rows,
                                                       const ScaledMatrix& b, const Region& region,
                                                       const Panels<RealOf<Unit>>& sums, std::int64_t first = 0) {
  using Floats = Chunk<Unit>;
  const std::int64_t row_count = MostRows == 1 ? 1 : rows;
  const auto to = sums;
  for (; first + Count <= region.rows; first += Count) {
    for (RowGroup<Unit, T, Count, (MostRows > 1)> group(b, region, first); group.next_run();) {
      std::array<std::array<RealOf<Unit>, Count>, MostRows> factors;
      for (std::int64_t row = 0; row < row_count; ++row) {
        for (int i = 0; i < Count; ++i) factors[row][i] = a.data[row * a.row_pitch + first + i] * group.scale(i);
      }
      group.for_each_chunk([&](std::int64_t column, const auto& chunks) {
        auto* place = to.data + column;
        std::int64_t row = 0;
        do {
          Floats sum = Floats::load(place);
#pragma GCC unroll 8
          for (int i = 0; i < Count; ++i) sum.add_product(Floats::all(factors[row][i]), chunks[i]);
          sum.store(place);
          place += to.row_pitch;
        } while (++row < row_count);
      });
    }
  }
  if constexpr (Count > 1) add_row_multiples<Unit, T, 1, most_few_rows>(a, rows, b, region, sums, first);
}

template <class Unit>
[[gnu::flatten]] void multiply_few_rows(const Panels<RealOf<Unit>>& a, std::int64_t rows, const ScaledMatrix& b,
                                        const Region& region, const Panels<RealOf<Unit>>& sums) {
  visit_operand_type<Unit>(b.values.type, [&]<class T>(T) {
    if constexpr (std::is_same_v<T, double> == in_f64<Unit>) {
      if (lies_by_columns(b.values)) {
        const Region transposed{region.batch, region.left, region.top, region.columns, region.rows};
        add_dot_products<Unit, T, most_dot_rows>(a, rows, b.transposed(), transposed, sums);
      } else if (rows == 1) {
        add_row_multiples<Unit, T, 8, 1>(a, rows, b, region, sums);
      } else {
        add_row_multiples<Unit, T, Unit::registers / 4, most_few_rows>(a, rows, b, region, sums);
      }
    }
  });
}

}  // namespace estoc::detail::cpu
