// Which part of a problem each group covers. Bad numbers are clamped as detail/grouping.hpp says.
#pragma once

#include <cstdint>

#include <estoc/detail/grouping.hpp>
#include <estoc/numeric/arithmetic.hpp>

namespace estoc::detail {

struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t size() const { return end - begin; }
};

/// Whether all the groups lie in one matrix of D.
ESTOC_HOST_DEVICE bool shares_rows(const Grouping& grouping) {
  return grouping.along_m() && grouping.kind != GroupKind::counts;
}

/// Calls `visit(batch, part)`, in order, for the parts of `rows` of one matrix that belong to some batch or group.
template <class Visit>
ESTOC_HOST_DEVICE void for_each_part(const Grouping& grouping, std::int64_t layer, Range rows, Visit visit) {
  for (std::int64_t row = rows.begin, group = 0, earlier_end = 0; row < rows.end;) {
    std::int64_t batch = layer;
    std::int64_t end = rows.end;
    std::int64_t next = rows.end;
    if (grouping.along_m() && grouping.kind == GroupKind::counts) {
      end = min(end, grouping[layer]);
    } else if (grouping.along_m() && grouping.kind == GroupKind::ends) {
      for (; group < grouping.groups && grouping[group] <= row; ++group)
        earlier_end = max(earlier_end, grouping[group]);
      if (group == grouping.groups) return;
      batch = group;
      end = next = min(end, grouping[group]);
      row = max(row, round_up(earlier_end, grouping.alignment));
    } else if (grouping.along_m()) {
      end = row / group_alignment * group_alignment;
      next = min(next, end + group_alignment);
      batch = grouping[end];
      while (batch >= 0 && batch < grouping.groups && end < next && grouping[end] == batch) ++end;
    }
    if (row < end) visit(batch, Range{row, end});
    row = next;
  }
}

ESTOC_HOST_DEVICE bool is_padding(const Grouping& grouping, std::int64_t layer, std::int64_t row) {
  bool padding = true;
  for_each_part(grouping, layer, {row, row + 1}, [&](std::int64_t /*batch*/, Range /*part*/) { padding = false; });
  return padding;
}

}  // namespace estoc::detail
