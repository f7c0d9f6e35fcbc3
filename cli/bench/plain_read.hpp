// The yardstick for work on the CPU that memory should limit.
#pragma once

#include <cstdint>
#include <span>

namespace estoc::cli {

/// Each thread reads its own stretch, from start to end. Returns the exclusive or of all the words.
std::uint64_t read_in_threads(std::span<const std::uint64_t> words, int threads);

}  // namespace estoc::cli
