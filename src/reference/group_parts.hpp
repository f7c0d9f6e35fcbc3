// Which part of a problem each group covers. Bad numbers are clamped as detail/grouping.hpp says.
#pragma once

#include <cstdint>

#include <estoc/numeric/arithmetic.hpp>

#include "problem.hpp"

namespace estoc::detail {

/// With FP8 factors, groups along K end at multiples of this.
inline constexpr int fp8_k_alignment = 128;

struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t size() const { return end - begin; }
};

/// Whether all the groups lie in one matrix of D.
ESTOC_HOST_DEVICE bool shares_rows(const Grouping& grouping) {
  return grouping.along_m() && grouping.kind != GroupKind::counts;
}

/// How many matrices D has.
inline std::int64_t layers_of(const GemmProblem& problem) {
  return shares_rows(problem.grouping) ? 1 : problem.batches;
}

ESTOC_HOST_DEVICE int k_alignment_of(const GemmProblem& problem) {
  return is_fp8(problem.a.values.type) || is_fp8(problem.b.values.type) ? fp8_k_alignment : 1;
}

/// The part of K that a batch sums over.
ESTOC_HOST_DEVICE Range depth_of(const GemmProblem& problem, std::int64_t batch) {
  if (!problem.grouping.along_k()) return {0, problem.k};
  std::int64_t begin = 0;
  for (std::int64_t group = 0; group < batch; ++group) begin = max(begin, problem.grouping[group]);
  const int alignment = k_alignment_of(problem);
  return {min(round_up(begin, alignment), problem.k),
          min(round_up(max(begin, problem.grouping[batch]), alignment), problem.k)};
}

/// Calls `visit(batch, part)`, in order, for the parts of `rows` of one matrix that belong to some batch or group.
template <class Visit>
ESTOC_HOST_DEVICE void for_each_part(const Grouping& grouping, std::int64_t layer, Range rows, Visit visit) {
  for (std::int64_t row = rows.begin, group = 0; row < rows.end;) {
    std::int64_t batch = layer;
    std::int64_t end = rows.end;
    std::int64_t next = rows.end;
    if (grouping.along_m() && grouping.kind == GroupKind::counts) {
      end = min(end, grouping[layer]);
    } else if (grouping.along_m() && grouping.kind == GroupKind::ends) {
      while (group < grouping.groups && grouping[group] <= row) ++group;
      if (group == grouping.groups) return;
      batch = group;
      end = next = min(end, grouping[group]);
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
