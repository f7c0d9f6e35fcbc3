// Putting the activations' K in the order in which `prepack` has sorted a weight's scattered groups.
#pragma once

#include <estoc/detail/matrix.hpp>
#include <estoc/tile/launch.hpp>

namespace estoc::detail {

struct Reordering {
  static constexpr int threads = 1024;
  static constexpr int window = 16384;  // The elements of a row that a CTA collects at once.

  Matrix from;  // Of 8 or 16 bits.
  Matrix to;    // Packed but for its rows' padding.
  const std::int32_t* positions = nullptr;
  std::int64_t rows = 0;
  std::int64_t lines = 0;  // The rows of all the batches.
  int depth = 0;
};

void reorder(const Reordering& params, Launch shape);

}  // namespace estoc::detail
