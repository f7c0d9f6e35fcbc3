#include "bench/plain_read.hpp"

#include <cstddef>

// A core reads memory fastest with its widest loads.
#ifdef __x86_64__
#define ESTOC_FOR_EACH_VECTOR_UNIT __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define ESTOC_FOR_EACH_VECTOR_UNIT
#endif

namespace estoc::cli {
namespace {

ESTOC_FOR_EACH_VECTOR_UNIT std::uint64_t parity_of(std::span<const std::uint64_t> words) {
  std::uint64_t parity = 0;
  for (const std::uint64_t word : words) parity ^= word;
  return parity;
}

}  // namespace

std::uint64_t read_in_threads(std::span<const std::uint64_t> words, int threads) {
  const auto stretches = static_cast<std::size_t>(threads);
  std::uint64_t parity = 0;
#pragma omp parallel for num_threads(threads) reduction(^ : parity)
  for (std::size_t stretch = 0; stretch < stretches; ++stretch) {
    const std::size_t begin = words.size() * stretch / stretches;
    parity ^= parity_of(words.subspan(begin, words.size() * (stretch + 1) / stretches - begin));
  }
  return parity;
}

}  // namespace estoc::cli
