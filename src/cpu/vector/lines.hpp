// Moves part of one row between a matrix of any type and strides, and a unit's own numbers.
#pragma once

#include <array>
#include <cstdint>

#include <estoc/detail/element.hpp>

#include "cpu/region.hpp"
#include "cpu/vector/chunk.hpp"

namespace estoc::detail::cpu {

/// As `visit_float_type`, and also for the bytes that are multiplied in FP32.
template <class Unit, class Visit>
void visit_operand_type(DType type, Visit visit) {
  if constexpr (!in_f64<Unit>) {
    if (type == DType::s8) return visit(std::int8_t{});
    if (type == DType::u8) return visit(std::uint8_t{});
  }
  visit_float_type(type, visit);
}

/// Walks along the scales of a row without dividing at each step. A matrix without scales has one endless block.
template <class Unit>
class ScaleWalk {
 public:
  ScaleWalk() = default;

  ScaleWalk(const ScaledMatrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
    if (!matrix.scales.present()) return;
    const std::int64_t block = matrix.columns.block_of(column);
    type_ = matrix.scales.type;
    scales_ = matrix.scales.data;
    index_ = matrix.scales.offset(batch, matrix.rows.block_of(row), block);
    stride_ = matrix.scales.column_stride;
    block_ = matrix.columns.block;
    remaining_ = (block + 1) * block_ - matrix.columns.origin - column;
  }

  [[nodiscard]] float scale() const {
    if (type_ != DType::f32) [[unlikely]]
      return narrow_scale();
    return static_cast<const float*>(scales_)[index_];
  }

  /// How many columns from here on have this scale.
  [[nodiscard]] std::int64_t remaining() const { return remaining_; }

  /// By at most `remaining()` columns.
  void advance(std::int64_t columns) {
    remaining_ -= columns;
    if (remaining_ > 0) return;
    index_ += stride_;
    remaining_ = block_;
  }

  /// The scales of the next `count` columns, which may lie in many blocks.
  Chunk<Unit> take(std::int64_t count) {
    if (block_ == 1 && stride_ == 1 && count == Chunk<Unit>::size && type_ == DType::f32) {
      index_ += count;
      return Chunk<Unit>::widen(static_cast<const float*>(scales_) + index_ - count);
    }
    std::array<RealOf<Unit>, Chunk<Unit>::size> scales{};
    for (std::int64_t i = 0; i < count; ++i) {
      scales[i] = scale();
      advance(1);
    }
    return Chunk<Unit>::load(scales.data());
  }

 private:
  static constexpr float one = 1;

  /// Out of line, which keeps four conversions out of every inner loop.
  [[nodiscard, gnu::noinline, gnu::flatten]] float narrow_scale() const { return load_scale(scales_, type_, index_); }

  const void* scales_ = &one;
  std::int64_t index_ = 0;
  std::int64_t stride_ = 0;
  std::int64_t block_ = 0;
  std::int64_t remaining_ = INT64_MAX;
  DType type_ = DType::f32;
};

/// Writes whole chunks, `chunk_pitch` numbers apart, with zeros after the line's end.
template <class Unit>
[[gnu::noinline, gnu::flatten]] void widen_line(const ScaledMatrix& matrix, const Line& line, RealOf<Unit>* to,
                                                std::int64_t chunk_pitch = Chunk<Unit>::size) {
  using Floats = Chunk<Unit>;
  visit_operand_type<Unit>(matrix.values.type, [&]<class T>(T) {
    // The factor comes first, because the largest scales would overflow with it.
    const auto store_scaled = [&](const Floats& values, const Floats& scale) {
      (values * Floats::all(widening_factor<Unit, T>) * scale).store(to);
      to += chunk_pitch;
    };
    const T* from = &matrix.values.at<T>(line.batch, line.row, line.left);
    const std::int64_t stride = matrix.values.column_stride;
    ScaleWalk<Unit> scales(matrix, line.batch, line.row, line.left);
    for (std::int64_t rest = line.columns; rest > 0;) {
      const std::int64_t chunks = stride == 1 ? min(rest, scales.remaining()) / Floats::size : 0;
      const std::int64_t count = chunks > 0 ? chunks * Floats::size : min(rest, Floats::size);
      if (chunks > 0) {
        const Floats scale = Floats::all(scales.scale());
        for (std::int64_t i = 0; i < count; i += Floats::size) store_scaled(Floats::widen(from + i), scale);
        scales.advance(count);
      } else {
        const bool whole = stride == 1 && count == Floats::size;
        const Floats values = whole ? Floats::widen(from) : Floats::gather(from, stride, count);
        store_scaled(values, scales.take(count));
      }
      from += count * stride;
      rest -= count;
    }
  });
}

/// Rounds at most `most_line` numbers into a matrix. Conversions have no branches, so the compiler vectorises them.
template <class Unit>
[[gnu::noinline, gnu::flatten]] void narrow_line(const RealOf<Unit>* from, const Matrix& matrix, const Line& line) {
  visit_float_type(matrix.type, [&]<class T>(T) {
    // Only floats are quantised, and only doubles become f64. Leaving the rest out shortens the build.
    if constexpr (sizeof(T) == (in_f64<Unit> ? 1 : 8)) return;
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
