#pragma once

#include <cstdint>

#include "estoc/config.hpp"
#include "estoc/layout/device/layout.hpp"

namespace estoc {

/// A list of layouts, of which entry k acts on top-level mode k of another layout. Make one with `tiler`.
struct Tiler {
  Layout entries;  ///< One per top-level mode.

  Tiler() = default;
  ESTOC_PORTABLE constexpr explicit Tiler(const Layout& modes) : entries(modes) {}

  ESTOC_PORTABLE constexpr bool operator==(const Tiler& other) const { return entries == other.entries; }
};

namespace detail {

ESTOC_PORTABLE constexpr const Layout& as_tile(const Layout& layout) { return layout; }
ESTOC_PORTABLE constexpr Layout as_tile(std::int64_t extent) { return {extent, 1}; }

ESTOC_PORTABLE constexpr RuleArgument quote(const Tiler& tiler) {
  return {RuleArgument::Kind::tiler, 0, &tiler.entries.shape, &tiler.entries.stride};
}

}  // namespace detail

/// Each entry is a Layout, or an extent n, which means `n:1`.
template <class... Entries>
ESTOC_PORTABLE constexpr Tiler tiler(const Entries&... entries) {
  return Tiler(concat(detail::as_tile(entries)...));
}

}  // namespace estoc
