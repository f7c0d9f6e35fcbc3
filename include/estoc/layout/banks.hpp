// Counting shared-memory bank conflicts.
//
// Shared memory is 32 banks, each serving one 32-bit word per pass. Threads that want the same word share it; different
// words of one bank take a pass each. A warp is served together, or in halves for 64-bit accesses and quarters for
// 128-bit ones.
#pragma once

#include <cstdint>

#include "estoc/config.hpp"
#include "estoc/layout/swizzle.hpp"
#include "estoc/numeric/arithmetic.hpp"

namespace estoc {

struct BankConflicts {
  int ways = 0;                   ///< The passes of the worst access; 1 means no conflict anywhere.
  std::int64_t passes = 0;        ///< The passes of all accesses.
  std::int64_t ideal_passes = 0;  ///< What they would take with no conflicts.
};

/// How each thread touches memory: `vector` neighbouring values of `element_bits` in one instruction.
struct Access {
  std::int64_t element_bits = 32;
  std::int64_t vector = 1;
};

namespace detail {

inline constexpr int bank_count = 32;
inline constexpr int bank_bits = 32;

/// The most different words that any one bank is asked for.
ESTOC_PORTABLE constexpr int passes_to_serve(const std::int64_t* words, int count) {
  int demands[bank_count] = {};
  int most = 0;
  for (int i = 0; i < count; ++i) {
    bool is_new = true;
    for (int earlier = 0; earlier < i; ++earlier) is_new = is_new && words[earlier] != words[i];
    if (is_new) most = max(most, ++demands[words[i] % bank_count]);
  }
  return most;
}

/// `offset_of` maps `thread + threads * value` to an offset in elements.
template <class OffsetOf>
ESTOC_PORTABLE constexpr BankConflicts count_bank_conflicts(const OffsetOf& offset_of, std::int64_t threads,
                                                            std::int64_t values, Access access, Verdict& verdict) {
  const bool are_powers = is_power_of_two(access.element_bits) && is_power_of_two(access.vector);
  if (!verdict.require(are_powers && access.vector <= 128 / access.element_bits,
                       rule::an_access_must_be_a_power_of_two_of_at_most_128_bits)) {
    return {};
  }
  constexpr Verdict::Rule vector_rule = rule::a_vector_must_be_contiguous_aligned_and_divide_the_values;
  verdict.require(values % access.vector == 0, vector_rule);
  const std::int64_t served_together = bank_count / max(access.element_bits * access.vector / bank_bits, 1);
  BankConflicts conflicts;
  for (std::int64_t value = 0; value < values && !verdict.failed; value += access.vector) {
    for (std::int64_t first = 0; first < threads; first += served_together) {
      // Aligned vectors collide in all their words or in none, so the first word of each stands for the rest.
      std::int64_t words[bank_count] = {};
      int count = 0;
      for (std::int64_t thread = first; thread < min(first + served_together, threads); ++thread) {
        const std::int64_t offset = offset_of(thread + threads * value);
        verdict.require(offset % access.vector == 0, vector_rule);
        for (std::int64_t i = 1; i < access.vector; ++i) {
          verdict.require(offset_of(thread + threads * (value + i)) - i == offset, vector_rule);
        }
        words[count++] = verdict.product(offset, access.element_bits) / bank_bits;
      }
      const int passes = passes_to_serve(words, count);
      conflicts.ways = max(conflicts.ways, passes);
      conflicts.passes += passes;
      ++conflicts.ideal_passes;
    }
  }
  return conflicts;
}

}  // namespace detail

/// The conflicts when every thread reads or writes all its values. `owners` is a Layout or SwizzledLayout from
/// (thread, value, ...) to an offset in shared memory.
template <class Owners>
ESTOC_PORTABLE constexpr BankConflicts bank_conflicts(const Owners& owners, Access access = {}) {
  const Layout& layout = detail::unswizzled(owners);
  const std::int64_t threads = size(layout.mode(0));
  detail::Verdict verdict;
  const BankConflicts result = detail::count_bank_conflicts(owners, threads, size(layout) / threads, access, verdict);
  if (verdict.failed) {
    verdict.broken(
        {"bank_conflicts", {detail::quote(layout), detail::quote(access.element_bits), detail::quote(access.vector)}});
  }
  return result;
}

}  // namespace estoc
