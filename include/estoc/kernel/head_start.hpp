#pragma once

#include <cstdint>

namespace estoc::detail {

/// When the next kernel in the stream may start.
enum class NextKernel : std::uint8_t { after_last_load, after_exit };

/// How the kernel overlaps with its neighbours in the stream.
struct HeadStart {
  int prefetch_blocks = 0;  // K blocks that are brought as far as L2 while the previous kernel runs.
  // Blocks that need the same rows take turns to prefetch them. Each mask is one less than the length of a round.
  int a_turn_mask = 0;
  int b_turn_mask = 0;
  int preload_blocks = 0;  // K blocks of the caller's B, if that is constant, that go straight to shared memory.
  NextKernel next_kernel = NextKernel::after_exit;
};

}  // namespace estoc::detail
