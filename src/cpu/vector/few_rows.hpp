// With few rows, time goes on reading B. These read it once, where it lies, and widen it in registers.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/vector/lines.hpp"

namespace estoc::detail::cpu {

/// `Count` neighbouring rows of a row-major matrix, read side by side. Past the region's end the last row repeats.
template <class Unit, class T, int Count>
class RowGroup {
 public:
  using Floats = Chunk<Unit>;

  RowGroup(const ScaledMatrix& matrix, const Region& region, std::int64_t first)
      : columns_(region.columns), next_group_(Count * matrix.values.row_stride) {
    for (int i = 0; i < Count; ++i) {
      const std::int64_t row = region.top + min(first + i, region.rows - 1);
      rows_[i] = &matrix.values.at<T>(region.batch, row, region.left);
      scales_[i] = ScaleWalk<Unit>(matrix, region.batch, row, region.left);
    }
  }

  /// Calls `visit(column, chunks)` with each row's scaled chunk at that column, from left to right.
  template <class Visit>
  void for_each_chunk(Visit visit) {
    for (std::int64_t column = 0; column < columns_;) {
      const std::int64_t count = min(columns_ - column, scales_[0].remaining());
      const std::int64_t end = column + count;
      std::array<Floats, Count> scales;
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) {
        scales[i] = Floats::all(scales_[i].scale() * widening_factor<T>);
        scales_[i].advance(count);
      }
      std::array<Floats, Count> chunks;
      for (; column + Floats::size <= end; column += Floats::size) {
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) {
          // The hardware's prefetcher starts afresh on each row and each page.
          __builtin_prefetch(rows_[i] + column + next_group_, 0, 2);
          chunks[i] = Floats::widen(rows_[i] + column) * scales[i];
        }
        visit(column, chunks);
      }
      if (column == end) continue;
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) chunks[i] = Floats::gather(rows_[i] + column, 1, end - column) * scales[i];
      visit(column, chunks);
      column = end;
    }
  }

 private:
  std::array<const T*, Count> rows_;
  std::array<ScaleWalk<Unit>, Count> scales_;
  std::int64_t columns_;
  std::int64_t next_group_;
};

template <class Unit>
float sum_of_lanes(typename Unit::Vector vector) {
  using Quad [[gnu::vector_size(16)]] = float;
  std::array<float, Unit::lanes> lanes;
  std::memcpy(lanes.data(), &vector, sizeof vector);
  Quad total = read<Quad>(lanes.data());
  for (int lane = 4; lane < Unit::lanes; lane += 4) total += read<Quad>(&lanes[lane]);
  return (total[0] + total[2]) + (total[1] + total[3]);
}

/// For B contiguous along K, given as its transpose: each sum is a dot product.
template <class Unit, class T, int Rows>
[[gnu::noinline, gnu::flatten]] void add_dot_products(const Panels& a, std::int64_t rows, const ScaledMatrix& b,
                                                      const Region& region, const Panels& sums) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return add_dot_products<Unit, T, Rows - 1>(a, rows, b, region, sums);
  }
  constexpr int count = Rows == 1 || Unit::tile_rows > 6 ? 4 : 2;
  for (std::int64_t first = 0; first < region.rows; first += count) {
    std::array<typename Unit::Vector, Rows * count> dots{};
    RowGroup<Unit, T, count>(b, region, first).for_each_chunk([&](std::int64_t k, const auto& chunks) {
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
      sums.data[i / count * sums.row_pitch + first + i % count] += sum_of_lanes<Unit>(dots[i]);
    }
  }
}

/// For B contiguous along N: each row of sums gains multiples of B's rows, `Count` at a time.
template <class Unit, class T, int Count>
[[gnu::noinline, gnu::flatten]] void add_row_multiples(const Panels& a, std::int64_t rows, const ScaledMatrix& b,
                                                       const Region& region, const Panels& sums,
                                                       std::int64_t first = 0) {
  using Floats = Chunk<Unit>;
  const Panels left = a;
  const Panels to = sums;
  for (; first + Count <= region.rows; first += Count) {
    RowGroup<Unit, T, Count>(b, region, first).for_each_chunk([&](std::int64_t column, const auto& chunks) {
      for (std::int64_t row = 0; row < rows; ++row) {
        float* const place = to.data + row * to.row_pitch + column;
        Floats sum = Floats::load(place);
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i)
          sum.add_product(Floats::all(left.data[row * left.row_pitch + first + i]), chunks[i]);
        sum.store(place);
      }
    });
  }
  if constexpr (Count > 1) add_row_multiples<Unit, T, 1>(a, rows, b, region, sums, first);
}

template <class Unit>
[[gnu::flatten]] void multiply_few_rows(const Panels& a, std::int64_t rows, const ScaledMatrix& b, const Region& region,
                                        const Panels& sums) {
  visit_float_type(b.values.type, [&]<class T>(T) {
    if constexpr (sizeof(T) <= sizeof(float)) {
      if (!lies_by_columns(b.values)) return add_row_multiples<Unit, T, 4>(a, rows, b, region, sums);
      const Region transposed{region.batch, region.left, region.top, region.columns, region.rows};
      add_dot_products<Unit, T, most_few_rows>(a, rows, b.transposed(), transposed, sums);
    }
  });
}

}  // namespace estoc::detail::cpu
