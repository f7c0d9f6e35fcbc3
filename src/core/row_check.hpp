// From a vector of row numbers to the `RowIndex` that kernels take.
#pragma once

#include <estoc/detail/row_index.hpp>

#include "core/arguments.hpp"

namespace estoc::detail {

/// `numbers` picks rows of `matrix`, and its length has been checked.
RowIndex checked_row_index(const Argument& numbers, const Argument& matrix);

/// For the CPU, which can read the number. `place` says which it is, as in "a_rows[3]".
[[noreturn]] void fail_for_row(std::string_view call, std::string_view place, std::int64_t number, std::int64_t rows);

}  // namespace estoc::detail
