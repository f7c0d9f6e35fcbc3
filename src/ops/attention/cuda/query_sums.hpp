#pragma once

#include "ops/attention/cuda/params.hpp"

namespace estoc::detail {

/// The gradient of the queries while Hopper's backward kernel adds it up. A block is one step of one head: 64 queries
/// of 128 columns, or 128 of 64. It holds two warpgroups' accumulators in the order of their registers, so that neither
/// writing nor reading it needs a shuffle or meets a bank conflict.
struct QuerySums {
  static constexpr int half_side = 64;
  static constexpr int threads = 256;
  using Block = float4[2 * half_side * half_side / 4 / threads][threads];
  /// To TMA, the blocks are rows of this many floats.
  static constexpr int map_columns = 256;
  static constexpr int map_rows = sizeof(Block) / sizeof(float) / map_columns;

  Block* blocks = nullptr;
  std::uint32_t* turns = nullptr;  // For each block, how many tiles of keys have added to it.
  int heads = 0;
  int step_queries = 0;
  int sequence_steps = 0;  // 1 if they are packed: each then has a step to spare, after those that its rows reach.

  /// `start` is that of the sequence's queries.
  [[nodiscard]] ESTOC_HOST_DEVICE int block(int sequence, Place start, int step, int head) const {
    return (sequence * sequence_steps + start.row / step_queries + step) * heads + head;
  }

  /// Where a warpgroup's half starts.
  [[nodiscard]] ESTOC_HOST_DEVICE static constexpr int first_query(int step_queries, int warpgroup) {
    return step_queries == half_side ? 0 : warpgroup * half_side;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE static constexpr int first_column(int step_queries, int warpgroup) {
    return step_queries == half_side ? warpgroup * half_side : 0;
  }
};

}  // namespace estoc::detail
