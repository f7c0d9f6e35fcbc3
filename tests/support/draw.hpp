// Random shapes and layouts for differential tests.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/array.hpp"
#include "support/random.hpp"

namespace estoc::test {

/// The numbers of the cases to draw. ESTOC_FUZZ_CASES replaces `usual` as their count. With ESTOC_FUZZ_SHARD=i/n, this
/// process takes only those that are i modulo n.
inline std::vector<std::int64_t> fuzz_cases(std::int64_t usual) {
  const char* const count = std::getenv("ESTOC_FUZZ_CASES");
  const char* const shard = std::getenv("ESTOC_FUZZ_SHARD");
  std::istringstream text(std::string(shard == nullptr ? "0/1" : shard) + " " +
                          (count == nullptr ? std::to_string(usual) : count));
  std::int64_t first = 0;
  std::int64_t step = 0;
  std::int64_t end = 0;
  char slash = 0;
  if (!(text >> first >> slash >> step >> end) || slash != '/' || first < 0 || first >= std::min(step, end)) {
    throw std::invalid_argument("ESTOC_FUZZ_SHARD and ESTOC_FUZZ_CASES are " + text.str() + ", which selects no case");
  }
  std::vector<std::int64_t> numbers;
  for (std::int64_t number = first; number < end; number += step) numbers.push_back(number);
  return numbers;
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

/// Sizes of groups that come to at most `total`. Many are empty, and many far below the mean.
inline std::vector<std::int32_t> any_sizes(Random& random, std::int64_t groups, std::int64_t total) {
  std::vector<std::int32_t> sizes(groups);
  for (std::int64_t turn = 0; turn < groups; ++turn) {
    const std::int64_t size = std::min(total, random.one_in(2) ? any_extent(random, 300) : random.between(0, total));
    sizes[random.between(0, groups - 1)] += static_cast<std::int32_t>(size);
    total -= size;
  }
  return sizes;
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
