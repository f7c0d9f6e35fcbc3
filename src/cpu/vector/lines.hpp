// Moves part of one row between a matrix of any type and strides, and floats.
#pragma once

#include <array>
#include <cstdint>

#include <estoc/detail/element.hpp>

#include "cpu/routines.hpp"
#include "cpu/vector/chunk.hpp"

namespace estoc::detail::cpu {

struct Line {
  std::int64_t batch;
  std::int64_t row;
  std::int64_t left;
  std::int64_t columns;
};

/// Walks along the scales of a row without dividing at each step. A matrix without scales has one endless block.
template <class Unit>
class ScaleWalk {
 public:
  ScaleWalk() = default;

  ScaleWalk(const ScaledMatrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
    if (!matrix.scales.present()) return;
    const std::int64_t block = matrix.columns.block_of(column);
    scale_ = &matrix.scales.at<float>(batch, matrix.rows.block_of(row), block);
    stride_ = matrix.scales.column_stride;
    block_ = matrix.columns.block;
    remaining_ = (block + 1) * block_ - matrix.columns.origin - column;
  }

  [[nodiscard]] float scale() const { return *scale_; }
  /// How many columns from here on have this scale.
  [[nodiscard]] std::int64_t remaining() const { return remaining_; }

  /// By at most `remaining()` columns.
  void advance(std::int64_t columns) {
    remaining_ -= columns;
    if (remaining_ > 0) return;
    scale_ += stride_;
    remaining_ = block_;
  }

  /// The scales of the next `count` columns, which may lie in many blocks.
  Chunk<Unit> take(std::int64_t count) {
    if (block_ == 1 && stride_ == 1 && count == Chunk<Unit>::size) {
      scale_ += count;
      return Chunk<Unit>::load(scale_ - count);
    }
    std::array<float, Chunk<Unit>::size> scales{};
    for (std::int64_t i = 0; i < count; ++i) {
      scales[i] = scale();
      advance(1);
    }
    return Chunk<Unit>::load(scales.data());
  }

 private:
  static constexpr float one = 1;

  const float* scale_ = &one;
  std::int64_t stride_ = 0;
  std::int64_t block_ = 0;
  std::int64_t remaining_ = INT64_MAX;
};

/// Writes whole chunks, `chunk_pitch` floats apart, with zeros after the line's end.
template <class Unit>
[[gnu::noinline, gnu::flatten]] void widen_line(const ScaledMatrix& matrix, const Line& line, float* to,
                                                std::int64_t chunk_pitch = Chunk<Unit>::size) {
  using Floats = Chunk<Unit>;
  visit_float_type(matrix.values.type, [&]<class T>(T) {
    const T* from = &matrix.values.at<T>(line.batch, line.row, line.left);
    const std::int64_t stride = matrix.values.column_stride;
    ScaleWalk<Unit> scales(matrix, line.batch, line.row, line.left);
    for (std::int64_t rest = line.columns; rest > 0;) {
      const std::int64_t chunks = stride == 1 ? min(rest, scales.remaining()) / Floats::size : 0;
      const std::int64_t count = chunks > 0 ? chunks * Floats::size : min(rest, Floats::size);
      if (chunks > 0) {
        const Floats scale = Floats::all(scales.scale() * widening_factor<T>);
        for (std::int64_t i = 0; i < count; i += Floats::size, to += chunk_pitch) {
          (Floats::widen(from + i) * scale).store(to);
        }
        scales.advance(count);
      } else {
        const bool whole = stride == 1 && count == Floats::size;
        const Floats values = whole ? Floats::widen(from) : Floats::gather(from, stride, count);
        (values * (scales.take(count) * Floats::all(widening_factor<T>))).store(to);
        to += chunk_pitch;
      }
      from += count * stride;
      rest -= count;
    }
  });
}

/// Rounds at most `most_line` floats into a matrix. Conversions have no branches, so the compiler vectorises them.
template <class Unit>
[[gnu::noinline, gnu::flatten]] void narrow_line(const float* from, const Matrix& matrix, const Line& line) {
  visit_float_type(matrix.type, [&]<class T>(T) {
    const std::int64_t columns = line.columns;
    const std::int64_t stride = matrix.column_stride;
    T* const to = &matrix.at<T>(line.batch, line.row, line.left);
    std::array<T, most_line> staged;
    T* __restrict const rounded = stride == 1 ? to : staged.data();
    for (std::int64_t i = 0; i < columns; ++i) rounded[i] = static_cast<T>(from[i]);
    if (stride == 1) return;
    for (std::int64_t i = 0; i < columns; ++i) to[i * stride] = rounded[i];
  });
}

}  // namespace estoc::detail::cpu
