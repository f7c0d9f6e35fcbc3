// Copying the rows that an index picks, on either device.
#pragma once

#include <string_view>

#include "core/group_parts.hpp"
#include "core/problem.hpp"

namespace estoc::detail {

inline constexpr std::string_view copy_rows_suffix = "/copy-rows";

struct alignas(16) SixteenBytes {
  std::uint8_t bytes[16];
};

/// Both matrices have one type of whole bytes. A row that comes from none is zeros, and one that goes to none is
/// dropped.
struct RowCopy {
  Matrix from;
  Matrix to;
  RowIndex from_rows;
  RowIndex to_rows;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Blocking blocks;    // How many of the indexed rows share each row of `from`, as they may if it holds scales.
  Grouping grouping;  // If present, rows in no group are left out.

  /// Copies every `step`-th element of a row from `first` on, as `Bits`.
  template <class Bits>
  ESTOC_HOST_DEVICE void copy(std::int64_t row, std::int64_t first, std::int64_t step) const {
    const std::int64_t source = from_rows[row];
    const std::int64_t target = to_rows[row];
    if (target < 0 || (grouping.present() && is_padding(grouping, 0, row))) return;
    const std::int64_t from_row = source < 0 ? 0 : blocks.block_of(source);
    for (std::int64_t column = first; column < columns; column += step) {
      to.at<Bits>(0, target, column) = source < 0 ? Bits{} : from.at<Bits>(0, from_row, column);
    }
  }

  /// Calls `visit(a value of the widest type in which the elements can move, this copy in terms of that type)`.
  template <class Visit>
  void in_widest_units(Visit visit) const {
    const std::int64_t bytes = size_of(to.type);
    const auto starts = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(from.data) |
                                                  reinterpret_cast<std::uintptr_t>(to.data));
    if (from.column_stride == 1 && to.column_stride == 1 &&
        (starts | (from.row_stride | to.row_stride | columns) * bytes) % 16 == 0) {
      RowCopy wide = *this;
      for (std::int64_t* length : {&wide.from.row_stride, &wide.to.row_stride, &wide.columns}) *length /= 16 / bytes;
      return visit(SixteenBytes{}, wide);
    }
    if (bytes == 1) return visit(std::uint8_t{}, *this);
    if (bytes == 2) return visit(std::uint16_t{}, *this);
    bytes == 4 ? visit(std::uint32_t{}, *this) : visit(std::uint64_t{}, *this);
  }
};

namespace gpu {
void copy_rows(const RowCopy& copy, Device device, int max_sms, Stream stream);
}

}  // namespace estoc::detail
