#include "cpu/region.hpp"

#include <cstdlib>

namespace estoc::detail::cpu {

bool lies_by_columns(const Matrix& matrix) {
  if (matrix.row_stride == 0) return false;
  return matrix.column_stride == 0 || std::abs(matrix.row_stride) < std::abs(matrix.column_stride);
}

}  // namespace estoc::detail::cpu
