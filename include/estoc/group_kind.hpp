#pragma once

#include <cstdint>

namespace estoc {

/// What the numbers of a `Groups` mean.
enum class GroupKind : std::uint8_t { ends, group_ids, counts, k_ends };

/// With `GroupKind::group_ids`, each group starts at a multiple of this many rows.
inline constexpr int group_alignment = 128;

}  // namespace estoc
