#pragma once

#include <cstdint>

#include <estoc/config.hpp>
#include <estoc/group_kind.hpp>

namespace estoc::detail {

/// A checked `Groups`. A grouped problem is a batched one whose batches each cover only some rows, or some of K. An
/// operand that the groups share out, such as A and D with `ends`, has a batch stride of 0.
///
/// A GPU cannot refuse bad numbers, so it clamps them. A count is held from 0 to the capacity, and an end from the
/// largest before it to the extent. A run of `group_alignment` rows belongs to the group of its first row, as far as
/// the first row with another id, and ids that name no group are padding. With FP8 operands, an end along K is rounded
/// up to a multiple of 128.
struct Grouping {
  const void* values = nullptr;  // Null if the problem is not grouped.
  std::int64_t stride = 0;
  std::int64_t groups = 0;
  std::int64_t expected_rows = 0;
  GroupKind kind = GroupKind::ends;
  bool wide = false;  // The numbers are s64, and else s32.
  int alignment = 1;  // Of each group's start, with `ends` or `k_ends`.

  [[nodiscard]] ESTOC_HOST_DEVICE bool present() const { return values != nullptr; }
  [[nodiscard]] ESTOC_HOST_DEVICE bool along_k() const { return present() && kind == GroupKind::k_ends; }
  [[nodiscard]] ESTOC_HOST_DEVICE bool along_m() const { return present() && kind != GroupKind::k_ends; }
  ESTOC_HOST_DEVICE std::int64_t operator[](std::int64_t index) const {
    return wide ? static_cast<const std::int64_t*>(values)[index * stride]
                : static_cast<const std::int32_t*>(values)[index * stride];
  }
};

}  // namespace estoc::detail
