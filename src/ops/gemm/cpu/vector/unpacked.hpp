// Micro-kernels that read A and B where they lie. They loop over batches and tiles themselves, because a tiny product
// takes less time than a call.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/vector/chunk.hpp"
#include "ops/gemm/cpu/routines.hpp"

namespace estoc::detail::cpu {

/// A small tile has too few sums to hide a multiply-add's latency, so each is kept as this many, which take turns.
constexpr int chains_for(int sums) { return sums <= 2 ? 4 : sums <= 4 ? 2 : 1; }

/// Calls `step(k, sums)` for k = 0, `stride` and so on below `end`, and returns the sums.
template <class Vector, int Sums, class Step>
std::array<Vector, Sums> sum_steps(std::int64_t end, std::int64_t stride, Step step) {
  constexpr int chains = chains_for(Sums);
  std::array<std::array<Vector, Sums>, chains> sums;
#pragma GCC unroll 16
  for (int i = 0; i < chains * Sums; ++i) sums[i / Sums][i % Sums] = Vector{};
  std::int64_t k = 0;
  if (chains > 1 && end >= 8 * stride) {
    for (; k + chains * stride <= end; k += chains * stride) {
#pragma GCC unroll 4
      for (int chain = 0; chain < chains; ++chain) step(k + chain * stride, sums[chain]);
    }
#pragma GCC unroll 16
    for (int i = Sums; i < chains * Sums; ++i) sums[0][i % Sums] += sums[i / Sums][i % Sums];
  }
#pragma GCC unroll 1
  for (; k < end; k += stride) step(k, sums[0]);
  return sums[0];
}

/// `Rows` rows by `Vectors` vectors, of which the last has only `last_lanes` columns.
template <class Unit, int Rows, int Vectors>
void outer_product_tile(const UnpackedBlock<RealOf<Unit>>& block, const RealOf<Unit>* a, const RealOf<Unit>* b,
                        RealOf<Unit>* to, std::int64_t last_lanes) {
  using Vector = typename Unit::Vector;
  const auto load = [&](const RealOf<Unit>* row, int vector) {
    const auto* const from = row + vector * Unit::lanes;
    return vector + 1 < Vectors ? read<Vector>(from) : load_first<Unit>(from, last_lanes);
  };
  const auto tile = sum_steps<Vector, Rows * Vectors>(block.depth, 1, [&](std::int64_t k, auto& sums) {
#pragma GCC unroll 2
    for (int vector = 0; vector < Vectors; ++vector) {
      __builtin_prefetch(b + k * block.b.row_stride + vector * Unit::lanes + block.lookahead, 0, 2);
      const Vector b_row = load(b + k * block.b.row_stride, vector);
#pragma GCC unroll 8
      for (int row = 0; row < Rows; ++row) {
        const Vector factor = a[row * block.a.row_stride + k * block.a.column_stride] - Vector{};
        sums[row * Vectors + vector] = Unit::multiply_add(factor, b_row, sums[row * Vectors + vector]);
      }
    }
  });
#pragma GCC unroll 16
  for (int i = 0; i < Rows * Vectors; ++i) {
    auto* const row = to + i / Vectors * block.sums.row_stride;
    const int vector = i % Vectors;
    store_first<Unit>(row + vector * Unit::lanes, block.adds ? tile[i] + load(row, vector) : tile[i],
                      vector + 1 < Vectors ? Unit::lanes : last_lanes);
  }
}

/// Takes the rows from `top` on: as many tiles of `Rows` as fit, and then one of fewer.
template <class Unit, int Rows>
[[gnu::noinline, gnu::flatten]] void outer_products_from(const UnpackedBlock<RealOf<Unit>>& given, std::int64_t top) {
  const auto block = given;  // The stores cannot change a copy.
  const std::int64_t bottom = block.rows - (block.rows - top) % Rows;
  const auto for_each_tile = [&]<int Vectors>(std::int64_t left, std::int64_t tiles, std::int64_t last_lanes) {
    for (std::int64_t batch = 0; batch < block.batches; ++batch) {
      for (std::int64_t row = top; row < bottom; row += Rows) {
        for (std::int64_t tile = 0; tile < tiles; ++tile) {
          const std::int64_t column = left + tile * Chunk<Unit>::size;
          outer_product_tile<Unit, Rows, Vectors>(block, block.a.row(batch, row), block.b.row(batch, 0) + column,
                                                  block.sums.row(batch, row) + column,
                                                  tile + 1 < tiles ? Unit::lanes : last_lanes);
        }
      }
    }
  };
  if (bottom > top) {
    const std::int64_t vectors = (block.columns + Unit::lanes - 1) / Unit::lanes;
    const std::int64_t last_lanes = block.columns - (vectors - 1) * Unit::lanes;
    if (vectors > 1) for_each_tile.template operator()<2>(0, vectors / 2, vectors % 2 == 0 ? last_lanes : Unit::lanes);
    if (vectors % 2 == 1) for_each_tile.template operator()<1>(block.columns - last_lanes, 1, last_lanes);
  }
  if constexpr (Rows > 1) {
    if (bottom < block.rows) outer_products_from<Unit, Rows - 1>(given, bottom);
  }
}

template <class Unit>
void multiply_by_outer_products(const UnpackedBlock<RealOf<Unit>>& block) {
  // Each row's address takes a general register, of which x86 has few.
  constexpr int rows = Unit::registers >= 32 ? 8 : 6;
  static_assert(unpacked_row_step % rows == 0);
  outer_products_from<Unit, rows>(block, 0);
}

template <class Unit, int Rows, int Columns>
void dot_product_tile(const UnpackedBlock<RealOf<Unit>>& block, const RealOf<Unit>* a, const RealOf<Unit>* b,
                      RealOf<Unit>* to) {
  using Vector = typename Unit::Vector;
  const auto step = [&](std::int64_t k, auto& sums, auto load) {
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) __builtin_prefetch(a + row * block.a.row_stride + k + block.lookahead, 0, 2);
#pragma GCC unroll 16
    for (int i = 0; i < Rows * Columns; ++i) {
      sums[i] = Unit::multiply_add(load(a + i / Columns * block.a.row_stride + k),
                                   load(b + i % Columns * block.b.column_stride + k), sums[i]);
    }
  };
  const std::int64_t rest = block.depth % Unit::lanes;
  auto tile = sum_steps<Vector, Rows * Columns>(block.depth - rest, Unit::lanes, [&](std::int64_t k, auto& sums) {
    step(k, sums, [](const auto* from) { return read<Vector>(from); });
  });
  if (rest > 0) step(block.depth - rest, tile, [rest](const auto* from) { return load_first<Unit>(from, rest); });
#pragma GCC unroll 16
  for (int i = 0; i < Rows * Columns; ++i) {
    auto& sum = to[i / Columns * block.sums.row_stride + i % Columns * block.sums.column_stride];
    sum = (block.adds ? sum : 0) + sum_of_lanes<Unit>(tile[i]);
  }
}

/// The ranges are whole numbers of tiles.
template <class Unit, int Rows, int Columns>
[[gnu::noinline, gnu::flatten]] void dot_products_in(const UnpackedBlock<RealOf<Unit>>& given, Range rows,
                                                     Range columns) {
  if (rows.begin == rows.end || columns.begin == columns.end) return;
  const auto block = given;
  for (std::int64_t batch = 0; batch < block.batches; ++batch) {
    for (std::int64_t row = rows.begin; row < rows.end; row += Rows) {
      for (std::int64_t column = columns.begin; column < columns.end; column += Columns) {
        dot_product_tile<Unit, Rows, Columns>(block, block.a.row(batch, row),
                                              block.b.row(batch, 0) + column * block.b.column_stride,
                                              block.sums.row(batch, row) + column * block.sums.column_stride);
      }
    }
  }
}

template <class Unit>
void multiply_by_dot_products(const UnpackedBlock<RealOf<Unit>>& block) {
  constexpr int rows = 4;
  constexpr int columns = Unit::registers / 8;
  static_assert(unpacked_row_step % rows == 0);
  const std::int64_t bottom = block.rows / rows * rows;
  const std::int64_t right = block.columns / columns * columns;
  dot_products_in<Unit, rows, columns>(block, {0, bottom}, {0, right});
  dot_products_in<Unit, rows, 1>(block, {0, bottom}, {right, block.columns});
  dot_products_in<Unit, 1, columns>(block, {bottom, block.rows}, {0, right});
  dot_products_in<Unit, 1, 1>(block, {bottom, block.rows}, {right, block.columns});
}

}  // namespace estoc::detail::cpu
