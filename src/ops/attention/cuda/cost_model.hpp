// What the planner expects an attention kernel to take.
#pragma once

#include "core/kernel.hpp"
#include "ops/attention/cuda/kernels.hpp"

namespace estoc::detail {

enum class TensorCore : std::uint8_t { wgmma, mma_sync };

/// It counts clocks from the hardware's rates, with losses that were measured on Hopper. The host does not know lengths
/// that lie on the device, so it takes every sequence to be of the mean length that its array allows.
class AttentionCost {
 public:
  AttentionCost(const AttentionProblem& problem, const AttentionShape& shape, const Tiling& tiling, TensorCore core,
                int ctas_per_sm);

  /// That are worth making of a tile.
  [[nodiscard]] int most_pieces() const { return static_cast<int>(longest_steps_ * parts_of_step()); }

  /// With each tile's keys shared by a cluster, or by slices.
  [[nodiscard]] double ordered_microseconds(const Schedule& schedule) const;
  [[nodiscard]] double stream_k_microseconds(int ctas) const;

 private:
  /// The decoding kernels can split a step among CTAs, as they do among warps.
  [[nodiscard]] int parts_of_step() const { return decodes_ ? 4 : 1; }
  /// Of so many CTAs that run at once, and take so many steps each.
  [[nodiscard]] double wave_microseconds(double ctas, double steps) const;

  int sms_;
  int ctas_per_sm_;
  bool decodes_;
  int unknown_lengths_;
  bool has_short_tiles_ = false;
  double tiles_ = 0;
  double mean_steps_ = 0;
  double longest_steps_ = 0;
  double sequence_steps_ = 0;  // Over all the keys that any of a sequence's queries sees.
  double slice_microseconds_ = 0;
  double step_microseconds_ = 0;
  double start_microseconds_ = 0;
  double memory_microseconds_ = 0;  // For one step's keys and values, at the whole GPU's rate.
  double reads_from_memory_ = 1;    // The share of steps that do not find them in L2,
  double stream_k_reads_ = 1;       // and the same when tiles of one sequence do not run together.
  double piece_microseconds_ = 0;   // To write one piece of a tile, and read it back.
};

}  // namespace estoc::detail
