// The part of a matrix that one call of a vector routine works on.
#pragma once

#include <cstdint>

#include <estoc/detail/matrix.hpp>

namespace estoc::detail::cpu {

/// A rectangle of one matrix of a batch.
struct Region {
  std::int64_t batch = 0;
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

/// Part of one row.
struct Line {
  std::int64_t batch;
  std::int64_t row;
  std::int64_t left;
  std::int64_t columns;
};

inline constexpr std::int64_t cache_line_bytes = 64;
/// The most columns that a routine holds on its stack at a time.
inline constexpr std::int64_t most_line = 1024;

/// Whether a step down a column is shorter than one along a row. An axis with a stride of 0 goes nowhere.
/// It is out of line, so that it is compiled only for the base instruction set.
bool lies_by_columns(const Matrix& matrix);

}  // namespace estoc::detail::cpu
