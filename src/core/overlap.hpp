// Whether strided views share memory. Views that interleave without touching, such as the left and right halves of a
// matrix, do not. Both answers are exact unless a bounded search gives up, and then they are true.
#pragma once

#include <cstdint>

#include <estoc/view.hpp>

namespace estoc::detail {

struct ByteRange {
  std::intptr_t first;
  std::intptr_t last;
};

/// The view or, if it has 4-bit elements, the bytes that it touches. No thread can write half of a byte.
View in_whole_bytes(const View& view);

/// The lowest and highest addresses of a view that is not empty.
ByteRange range_of(const View& view);

bool overlap(const View& first, const View& second);

/// Whether two indices of the view lead to the same element.
bool overlaps_itself(const View& view);

}  // namespace estoc::detail
