// Copies a rectangle between any strides. A row that is no multiple of a vector ends with one that overlaps the one
// before, which is cheaper than a mask.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "ops/conv/cpu/routines.hpp"
#include "ops/gemm/cpu/vector/pack.hpp"

namespace estoc::detail::cpu {

template <class Unit, class T>
struct TypedBlock {
  const T* from;
  std::int64_t from_row;
  std::int64_t from_column;
  float* to;
  std::int64_t to_row;
  std::int64_t to_column;
  std::int64_t rows;
  std::int64_t columns;

  static TypedBlock of(const BlockCopy& block) {
    const auto& [source, target, height, width] = block;
    return {static_cast<const T*>(source.data),
            source.row_stride,
            source.column_stride,
            static_cast<float*>(target.data),
            target.row_stride,
            target.column_stride,
            height,
            width};
  }

  [[nodiscard]] TypedBlock transposed() const {
    return {from, from_column, from_row, to, to_column, to_row, columns, rows};
  }

  /// Covers the block with pieces of `Rows` by `Columns`, which must fit in it.
  template <int Rows, int Columns, class Copy>
  void cover(Copy copy) const {
    const std::int64_t last = columns - Columns;
    const auto for_each_row = [&](auto copy_row) {
      const T* source = from;
      float* target = to;
      for (std::int64_t row = Rows; row < rows; row += Rows, source += Rows * from_row, target += Rows * to_row) {
        copy_row(source, target);
      }
      copy_row(from + (rows - Rows) * from_row, to + (rows - Rows) * to_row);
    };
    // Most rows are as wide as a panel at most, and a loop would cost more than their two pieces.
    if (last <= Columns) {
      return for_each_row([&](const T* source, float* target) {
        if (last > 0) copy(source, target);
        copy(source + last * from_column, target + last * to_column);
      });
    }
    for_each_row([&](const T* source, float* target) {
      for (std::int64_t i = 0; i < last; i += Columns) copy(source + i * from_column, target + i * to_column);
      copy(source + last * from_column, target + last * to_column);
    });
  }
};

template <int Width>
struct FloatPiece {
  using Type [[gnu::vector_size(Width * sizeof(float))]] = float;
};

/// For contiguous rows, in the widest pieces that fit.
template <class Unit, bool Zeros, int Width = Unit::lanes>
void copy_rows(const TypedBlock<Unit, float>& block) {
  if constexpr (Width > 1) {
    if (block.columns < Width) return copy_rows<Unit, Zeros, Width / 2>(block);
  }
  using Piece = typename FloatPiece<Width>::Type;
  block.template cover<1, Width>([](const float* from, float* to) {
    const Piece piece = Zeros ? Piece{} : read<Piece>(from);
    std::memcpy(to, &piece, sizeof piece);
  });
}

template <class Unit>
void copy_floats(const TypedBlock<Unit, float>& given) {
  const auto block = given.to_column != 1 && given.to_row == 1 ? given.transposed() : given;
  if (block.to_column == 1) {
    if (block.from_column == 1) return copy_rows<Unit, false>(block);
    if (block.from_row == 1 && block.rows >= 4 && block.columns >= Unit::lanes) {
      return block.template cover<4, Unit::lanes>(
          [&](const float* from, float* to) { transpose_run<Unit>(from, block.from_column, to, block.to_row); });
    }
    if (block.from_column == 2 && block.columns >= 4) {
      using Quad = FloatPiece<4>::Type;
      return block.template cover<1, 4>([](const float* from, float* to) {
        // The second load ends at the last element that is wanted, which may be the tensor's last.
        const Quad low = read<Quad>(from), high = read<Quad>(from + 3);
        const Quad even{low[0], low[2], high[1], high[3]};
        std::memcpy(to, &even, sizeof even);
      });
    }
  }
  // The inner loop takes the shorter steps through memory, unless there are very few of them.
  const auto span = [](std::int64_t from, std::int64_t to) { return max(max(from, -from), max(to, -to)); };
  const bool by_columns = min(block.rows, block.columns) < 4
                              ? block.rows > block.columns
                              : span(block.from_row, block.to_row) < span(block.from_column, block.to_column);
  const auto each = by_columns ? block.transposed() : block;
  for (std::int64_t row = 0; row < each.rows; ++row) {
    const float* from = each.from + row * each.from_row;
    float* to = each.to + row * each.to_row;
#pragma GCC unroll 4
    for (std::int64_t i = each.columns; i > 0; --i, from += each.from_column, to += each.to_column) *to = *from;
  }
}

template <class Unit>
[[gnu::noinline, gnu::flatten]] void copy_block(const BlockCopy& block);

/// What is not contiguous on both sides is widened into a buffer first, so no narrow type is ever transposed.
template <class Unit, class T>
[[gnu::noinline, gnu::flatten]] void widen_block(const BlockCopy& untyped) {
  using Floats = Chunk<Unit>;
  const auto given = TypedBlock<Unit, T>::of(untyped);
  const bool turns =
      given.from_column == 1 || given.from_row == 1 ? given.from_column != 1 : given.rows > given.columns;
  const auto block = turns ? given.transposed() : given;
  const auto store = [](const Floats& values, float* to) {
    (values * Floats::all(widening_factor<Unit, T>)).store(to);
  };
  if (block.from_column == 1 && block.to_column == 1 && block.columns >= Floats::size) {
    return block.template cover<1, Floats::size>([&](const T* from, float* to) { store(Floats::widen(from), to); });
  }
  constexpr std::int64_t height = 32;
  alignas(cache_line_bytes) std::array<float, height * Floats::size> wide;
  for (std::int64_t top = 0; top < block.rows; top += height) {
    for (std::int64_t left = 0; left < block.columns; left += Floats::size) {
      const std::int64_t rows = min(height, block.rows - top), columns = min(Floats::size, block.columns - left);
      const bool whole = block.from_column == 1 && columns == Floats::size;
      for (std::int64_t row = 0; row < rows; ++row) {
        const T* const from = block.from + (top + row) * block.from_row + left * block.from_column;
        store(whole ? Floats::widen(from) : Floats::gather(from, block.from_column, columns),
              &wide[row * Floats::size]);
      }
      float* const to = block.to + top * block.to_row + left * block.to_column;
      copy_block<Unit>({{wide.data(), DType::f32, 0, Floats::size, 1},
                        {to, DType::f32, 0, block.to_row, block.to_column},
                        rows,
                        columns});
    }
  }
}

template <class Unit>
void copy_block(const BlockCopy& block) {
  auto floats = TypedBlock<Unit, float>::of(block);
  if (!block.from.present()) {
    static constexpr float zero = 0;
    floats.from = &zero;
    floats.from_row = floats.from_column = 0;
    if (floats.to_column == 1) return copy_rows<Unit, true>(floats);
  } else if (block.from.type != DType::f32) {
    if (block.from.type == DType::f16) return widen_block<Unit, f16>(block);
    if (block.from.type == DType::bf16) return widen_block<Unit, bf16>(block);
    if (block.from.type == DType::e4m3) return widen_block<Unit, e4m3>(block);
    return widen_block<Unit, std::int8_t>(block);
  }
  copy_floats(floats);
}

}  // namespace estoc::detail::cpu
