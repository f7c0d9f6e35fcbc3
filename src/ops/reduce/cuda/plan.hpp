// How a reduction is divided among blocks and threads.
#pragma once

#include <cstdint>

#include <estoc/numeric/fast_divisor.hpp>
#include <estoc/tile/block_swizzle.hpp>

#include "ops/reduce/problem.hpp"

namespace estoc::detail {

inline constexpr int reduce_threads = 256;
/// Of that size, where the registers allow it.
inline constexpr int reduce_blocks_per_sm = 4;
/// That each thread has in flight.
inline constexpr int reduce_loads = 4;
/// Of loads that a thread adds up before it passes the result on.
inline constexpr int rounds_in_run = 8;

/// In bytes. Unaligned vectors of such elements are bound by instructions, so whole ones get a loop with no masks.
/// For wider elements, that loop would only take more registers.
inline constexpr int widest_in_whole_vectors = 2;

/// The elements of one load. It runs along whichever axis of x has the least stride.
ESTOC_HOST_DEVICE constexpr int vector_length(int element_bytes) { return estoc::min(16 / element_bytes, 8); }

/// A block takes a tile of `output_lanes` outputs, and shares their terms among `term_lanes` of its threads and among
/// the `splits` blocks that have the same tile. Where vectors run along the outputs, those are counted in vectors.
///
/// A unit is what a thread loads at once. Its loads are `load_reach` terms apart along the first reduced axis, in the
/// gaps of which lie those of a run of neighbouring lanes. With a reach of 0, each load is for another output.
struct ReducePlan {
  bool along_terms = false;
  bool aligned = false;       // Every vector is whole, and is one load.
  bool shuffles = false;      // An output's lanes lie in one warp, and have a single run of rounds.
  bool mostly_whole = false;  // The lines are contiguous, and so long that few warps meet the end of one.
  int term_lanes = 1;         // Both are powers of two.
  int output_lanes = 1;
  int splits = 1;
  int run_rounds = rounds_in_run;
  int load_reach = 0;
  std::int64_t run_mask = 0;  // The bits of a unit's number that count runs.
  std::int64_t units = 0;
  std::int64_t outputs = 0;
  std::int64_t tiles = 0;
  std::int64_t tiles_at_once = 0;  // In the grid.
  // How many lie along the first axis.
  FastDivisor<std::uint64_t> unit_line;
  FastDivisor<std::uint64_t> output_line;
  LinearSwizzle order;       // Neighbouring blocks read neighbouring memory.
  void* partials = nullptr;  // Accumulators, as [split][output], if there are splits.

  /// That each thread would take with no splits.
  [[nodiscard]] std::int64_t rounds() const { return units / term_lanes; }
  /// With fewer, a thread adds so long a chain that FP32 loses more than a few bits.
  [[nodiscard]] std::int64_t accurate_splits() const { return rounds() / 512; }
};

ReducePlan plan_reduction(const ReduceProblem& problem, bool may_split);

/// The most in a block of the direct kernel.
inline constexpr int direct_reduce_threads = 512;
/// That each of its threads has in flight, if the terms lie along one axis.
inline constexpr int one_axis_loads = 8;

/// Numbers the outputs along a short run of the first kept axis, then along the second axis, and then from run to run.
/// Where out is transposed, a warp so reads few sectors and writes few. Elsewhere a run is the whole axis.
struct OutputOrder {
  FastDivisor<std::uint32_t> run;
  FastDivisor<std::uint32_t> second_extent;
  FastDivisor<std::uint32_t> runs;
  std::uint32_t count = 0;  // With the gaps in the last runs.
};

/// A block takes a tile of `output_lanes` outputs, and shares the terms of each among `term_lanes` threads.
struct DirectReducePlan {
  bool along_terms = false;  // Neighbouring threads take neighbouring terms, or else neighbouring outputs.
  int term_lanes = 1;
  int output_lanes = 1;
  std::int64_t tiles = 0;
  // If there are fewer terms than loads, but many outputs, each of a thread's loads is for another output.
  bool has_few_terms = false;
  OutputOrder order;         // Only then.
  bool only_clears = false;  // Each output is the index of a single term, and together they fill their memory.

  [[nodiscard]] ESTOC_HOST_DEVICE int threads() const {
    return has_few_terms ? reduce_threads : term_lanes * output_lanes;
  }
};

/// Whether outputs that are neighbours in x lie in different sectors of out, though others do not.
bool has_transposed_output(const ReduceProblem& problem);

DirectReducePlan plan_direct_reduction(const ReduceProblem& problem);

}  // namespace estoc::detail
