#pragma once

#include <cstdint>

#include <estoc/config.hpp>

namespace estoc::detail {

/// A checked vector that picks rows of a matrix, for a gather or a scatter.
struct RowIndex {
  const void* values = nullptr;  // Null if each row is its own.
  std::int64_t stride = 0;
  std::int64_t rows = 0;  // Of the matrix.
  bool wide = false;      // The numbers are s64, and else s32.

  [[nodiscard]] ESTOC_HOST_DEVICE bool present() const { return values != nullptr; }

  /// As the caller gave it.
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t number(std::int64_t index) const {
    return wide ? static_cast<const std::int64_t*>(values)[index * stride]
                : static_cast<const std::int32_t*>(values)[index * stride];
  }

  /// A row of the matrix, or -1 for a number that names none.
  ESTOC_HOST_DEVICE std::int64_t operator[](std::int64_t index) const {
    const std::int64_t row = present() ? number(index) : index;
    return !present() || (row >= 0 && row < rows) ? row : -1;
  }
};

}  // namespace estoc::detail
