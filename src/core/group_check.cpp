#include "core/group_check.hpp"

#include <estoc/numeric/arithmetic.hpp>

#include "core/message.hpp"

namespace estoc::detail {
namespace {

const char* name_of(GroupKind kind) {
  switch (kind) {
    case GroupKind::ends: return "ends";
    case GroupKind::group_ids: return "group_ids";
    case GroupKind::counts: return "counts";
    case GroupKind::k_ends: return "k_ends";
  }
  return "groups";
}

std::string entry_text(const Grouping& grouping, std::int64_t index) {
  return message(name_of(grouping.kind), '[', index, "] is ", grouping[index]);
}

void require_valid_ids(std::string_view call, const Grouping& ids, std::int64_t rows) {
  for (std::int64_t row = 0; row < rows; ++row) {
    if (ids[row] == -1) continue;
    if (ids[row] < 0 || ids[row] >= ids.groups) {
      fail(call, ": ", entry_text(ids, row), ", but it must be -1 or a group from 0 to ", ids.groups - 1);
    }
    if (row % group_alignment != 0 && ids[row] != ids[row - 1]) {
      fail(call, ": ", entry_text(ids, row), " and ", entry_text(ids, row - 1),
           ", but a group must start at a multiple of ", group_alignment, " rows");
    }
  }
}

}  // namespace

Argument numbers_of(std::string_view call, const Groups& groups) { return {call, name_of(groups.kind), groups.values}; }

Grouping checked_grouping(const Groups& groups, const Argument& rows, std::int64_t id_limit) {
  require_enumerator(rows.call, "groups.kind", groups.kind, GroupKind::k_ends, "estoc::GroupKind");
  if (groups.expected_rows < 0) {
    fail(rows.call, ": expected_rows is ", groups.expected_rows, ", but it must be positive, or 0 if unknown");
  }
  constexpr std::int64_t largest_alignment = 4096;
  if (groups.alignment < 1 || groups.alignment > largest_alignment || !is_power_of_two(groups.alignment)) {
    fail(rows.call, ": alignment is ", groups.alignment, ", but it must be a power of two from 1 to ",
         largest_alignment);
  }
  if (groups.alignment != 1 && groups.kind != GroupKind::ends && groups.kind != GroupKind::k_ends) {
    fail(rows.call, ": alignment is ", groups.alignment, ", but only ends and k_ends take one, not ",
         name_of(groups.kind));
  }
  const Argument numbers = numbers_of(rows.call, groups);
  require_type(numbers, {DType::s32, DType::s64});
  require_reachable(numbers, rows);
  if (groups.values.rank() != 1) fail(numbers.subject(), " is ", groups.values.shape(), ", but it must be a vector");

  const std::int64_t length = groups.values.shape()[0];
  const bool by_ids = groups.kind == GroupKind::group_ids;
  if (by_ids || groups.kind == GroupKind::ends) {
    require_rank(rows, groups, 2);
  } else {
    require_one_per_group(rows, groups, length);
  }
  if (by_ids && length != rows.rows()) {
    fail(numbers.subject(), " is a vector of ", length, ", but it needs an id for each of the ", rows.rows(),
         " rows of ", rows.path());
  }
  return {.values = groups.values.data(),
          .stride = matrix_of(groups.values).column_stride,
          .groups = by_ids ? id_limit : length,
          .expected_rows = groups.expected_rows,
          .kind = groups.kind,
          .wide = groups.values.dtype() == DType::s64,
          .alignment = static_cast<int>(groups.alignment)};
}

void require_rank(const Argument& argument, const Groups& groups, int rank) {
  if (argument.view.rank() == rank) return;
  fail(argument.subject(), " is ", argument.view.shape(), ", but with ", name_of(groups.kind), " it must have ", rank,
       rank == 3 ? " axes, with the group first" : " axes");
}

void require_one_per_group(const Argument& argument, const Groups& groups, std::int64_t count) {
  require_rank(argument, groups, 3);
  if (argument.batches() == count) return;
  fail(argument.subject(), " is ", argument.view.shape(), ", but it must have a matrix for each of the ", count,
       " groups in ", name_of(groups.kind));
}

void require_valid_numbers(std::string_view call, const Grouping& grouping, std::int64_t extent, int alignment) {
  if (grouping.kind == GroupKind::group_ids) return require_valid_ids(call, grouping, extent);
  const bool cumulative = grouping.kind != GroupKind::counts;
  const char* const limit = grouping.along_k() ? "K" : cumulative ? "the number of rows" : "the capacity";
  for (std::int64_t group = 0; group < grouping.groups; ++group) {
    const std::int64_t number = grouping[group];
    if (number < 0 || number > extent) {
      fail(call, ": ", entry_text(grouping, group), ", but it must be from 0 to ", limit, ", ", extent);
    }
    if (cumulative && group > 0 && number < grouping[group - 1]) {
      fail(call, ": ", entry_text(grouping, group), " and ", entry_text(grouping, group - 1),
           ", but ends must not decrease");
    }
    if (number % alignment != 0 && number != extent) {
      fail(call, ": ", entry_text(grouping, group), ", but with FP8 factors it must be a multiple of ", alignment,
           ", or K, ", extent);
    }
  }
}

}  // namespace estoc::detail
