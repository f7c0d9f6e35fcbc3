#pragma once

#include <estoc/tile/grid.hpp>

namespace estoc::detail {

/// A grid for a kernel that calls `for_each_block`, of at most `max_sms` blocks unless that is 0.
inline dim3 limited_grid(const Extent& extent, const Extent& block, int max_sms) {
  Extent grid = grid_covering(extent, block);
  if (max_sms > 0) {
    grid.x = min(grid.x, max_sms);
    grid.y = min(grid.y, max_sms / grid.x);
    grid.z = min(grid.z, max_sms / (grid.x * grid.y));
  }
  return to_dim3(grid);
}

}  // namespace estoc::detail
