#pragma once

#include <cstdint>
#include <random>
#include <utility>
#include <vector>

namespace estoc::cli {

/// Makes the first `count` of `pool` a random choice from all of it. `std::shuffle` differs between libraries.
inline void choose_first(std::vector<std::int32_t>& pool, std::size_t count, std::mt19937_64& engine) {
  for (std::size_t place = 0; place < count; ++place) {
    std::swap(pool[place], pool[place + engine() % (pool.size() - place)]);
  }
}

}  // namespace estoc::cli
