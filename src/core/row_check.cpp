#include "core/row_check.hpp"

#include "core/message.hpp"

namespace estoc::detail {

RowIndex checked_row_index(const Argument& numbers, const Argument& matrix) {
  require_type(numbers, {DType::s32, DType::s64});
  require_reachable(numbers, matrix);
  if (matrix.view.rank() != 2) {
    fail(matrix.subject(), " is ", matrix.view.shape(), ", but with ", numbers.path(), " it must have 2 axes");
  }
  return {.values = numbers.view.data(),
          .stride = stride_from_end(numbers.view, 1),
          .rows = matrix.rows(),
          .wide = numbers.view.dtype() == DType::s64};
}

void fail_for_row(std::string_view call, std::string_view place, std::int64_t number, std::int64_t rows) {
  fail(call, ": ", place, " is ", number, ", but it must be -1, or one of the ", rows, " rows, which count from 0");
}

}  // namespace estoc::detail
