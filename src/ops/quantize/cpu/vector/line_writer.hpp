#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "cpu/vector/lines.hpp"
#include "ops/quantize/cpu/routines.hpp"

namespace estoc::detail::cpu {

/// Rounds lines of floats into a matrix. If that lies by columns, each element of a line falls in a cache line of its
/// own, so lines that follow one another are staged until they fill those.
template <class Unit>
class LineWriter {
 public:
  explicit LineWriter(const Matrix& out) : out_(out), stages_(lies_by_columns(out)) {}

  void write(const float* values, const Line& line) {
    if (!stages_) return narrow_line<Unit>(values, out_, line);
    if (line.left != first_.left || (rows_ + 1) * size_of(out_.type) > most_staged_rows) flush();
    if (rows_ == 0) first_ = line;
    narrow_line<Unit>(values, {stage_.data(), out_.type, 0, pitch(size_of(out_.type)), 1},
                      {0, rows_++, 0, line.columns});
  }

  /// Call it after the last line.
  void flush() {
    if (rows_ == 0) return;
    switch (size_of(out_.type)) {
      case 1: transpose<1>(); break;
      case 2: transpose<2>(); break;
      default: transpose<4>();
    }
    rows_ = 0;
  }

 private:
  /// The extra cache line keeps a column's elements in different sets.
  static constexpr std::int64_t pitch(int element_bytes) { return most_line + cache_line_bytes / element_bytes; }

  template <int Bytes>
  void transpose() const {
    const std::int64_t rows = rows_;
    const std::int64_t stride = out_.row_stride * Bytes;
    for (std::int64_t column = 0; column < first_.columns; ++column) {
      std::byte* const to =
          static_cast<std::byte*>(out_.data) + out_.offset(first_.batch, first_.row, first_.left + column) * Bytes;
#pragma GCC unroll 8
      for (std::int64_t row = 0; row < rows; ++row) {
        std::memcpy(to + row * stride, &stage_[(row * pitch(Bytes) + column) * Bytes], Bytes);
      }
    }
  }

  Matrix out_;
  bool stages_;
  Line first_{};
  std::int64_t rows_ = 0;
  alignas(cache_line_bytes) std::array<std::byte, most_staged_rows*(most_line + cache_line_bytes)> stage_;
};

}  // namespace estoc::detail::cpu
