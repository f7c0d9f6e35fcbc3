#pragma once

namespace estoc {

/// What one TMA instruction moves, and how it lies in shared memory. `SharedTile::box` derives one.
struct Box {
  int rows = 0;
  int columns = 0;
  int element_bytes = 0;
  int swizzle_bytes = 0;  ///< 128, 64, 32, or 0 for none.
};

}  // namespace estoc
