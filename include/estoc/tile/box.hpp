#pragma once

namespace estoc {

/// What one TMA instruction moves, and how it lies in shared memory. `SharedTile::box` derives one.
struct Box {
  int rows = 0;
  int columns = 0;
  int element_bytes = 0;
  int swizzle_bytes = 0;      ///< 128, 64, 32, or 0 for none.
  int elements_per_byte = 1;  ///< 2 for packed 4-bit elements, whose `element_bytes` is 1.
};

}  // namespace estoc
