// How a grouped call divides its work. The numbers stay on the operands' device: no call reads them on the host, so
// they may change between replays of a CUDA graph.
#pragma once

#include <cstdint>

#include <estoc/group_kind.hpp>
#include <estoc/view.hpp>

namespace estoc {

/// Fields are only ever added at the end.
struct Groups {
  GroupKind kind;
  View values;  ///< A vector of s32 or s64, with any stride.
  /// About how many rows a group has, if known; else 0. It guides the choice of kernel, and never which rows are run.
  std::int64_t expected_rows = 0;
  /// For `ends` and `k_ends`: each group starts at the first multiple of this from the previous one's end on, and what
  /// lies between is padding. It is a power of two, up to 4096. DeepGEMM's "psum" layout is `ends` aligned to 128.
  std::int64_t alignment = 1;

  /// Rows are sorted by group, with no padding. `values[g]` is where group g's rows end.
  static Groups ends(const View& values) { return {GroupKind::ends, values}; }
  /// The same, where each group starts at a multiple of `alignment` rows.
  static Groups aligned_ends(const View& values, std::int64_t alignment) {
    return {GroupKind::ends, values, 0, alignment};
  }
  /// `values[row]` is the row's group, or -1. Each aligned run of 128 rows holds rows of one group, then only -1.
  static Groups group_ids(const View& values) { return {GroupKind::group_ids, values}; }
  /// Each group is a batch of a fixed capacity, of which the first `values[g]` rows are real.
  static Groups counts(const View& values, std::int64_t expected_rows = 0) {
    return {GroupKind::counts, values, expected_rows};
  }
  /// The sum is cut along K. `values[g]` is where group g's part ends.
  static Groups k_ends(const View& values) { return {GroupKind::k_ends, values}; }
};

}  // namespace estoc
