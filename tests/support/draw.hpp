// Random shapes and layouts for differential tests.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

#include "support/array.hpp"
#include "support/random.hpp"

namespace estoc::test {

/// How many cases to draw: ESTOC_FUZZ_CASES, or else `usual`.
inline std::int64_t fuzz_cases(std::int64_t usual) {
  const char* const text = std::getenv("ESTOC_FUZZ_CASES");
  return text == nullptr ? usual : std::max<std::int64_t>(std::strtoll(text, nullptr, 10), 1);
}

/// Often tiny, and often at or next to the edge of a tile.
inline std::int64_t any_extent(Random& random, std::int64_t most) {
  if (random.one_in(60)) return 0;
  switch (random.between(0, 4)) {
    case 0: return random.between(1, 9);
    case 1: return random.between(1, std::min<std::int64_t>(most, 70));
    case 2: {
      const std::int64_t edge = 64 * random.between(1, most / 64);
      return edge + random.pick({-1, 0, 0, 1});
    }
    case 3: return 16 * random.between(1, most / 16);
    default: return random.between(1, most);
  }
}

inline Storage any_output_storage(Random& random) {
  Storage storage{.order = random.pick({Order::row_major, Order::column_major}),
                  .pitch_alignment = random.pick({1, 16}),
                  .padding = random.pick({0, 0, 0, 1, 5, 16}),
                  .offset = random.pick({0, 0, 0, 1, 2, 7}),
                  .step = random.one_in(8) ? random.between(2, 3) : 1};
  for (int& direction : storage.directions) direction = random.one_in(8) ? -1 : 1;
  return storage;
}

inline Storage any_input_storage(Random& random) {
  Storage storage = any_output_storage(random);
  for (int& direction : storage.directions) direction = random.one_in(16) ? 0 : direction;
  return storage;
}

struct Blocks {
  std::array<std::int64_t, 2> block{};
  std::array<std::int64_t, 2> origin{};
};

inline Blocks any_blocks(Random& random) {
  Blocks blocks;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    blocks.block.at(axis) = random.pick<std::int64_t>({1, 1, 3, 20, 32, 64, 128, 128, 128, 256, 5000});
    if (random.one_in(4)) blocks.origin.at(axis) = random.between(0, blocks.block.at(axis) - 1);
  }
  return blocks;
}

}  // namespace estoc::test
