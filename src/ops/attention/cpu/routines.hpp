// All that attention asks of a vector unit, besides a GEMM's packing and products.
#pragma once

#include <cstdint>

namespace estoc::detail::cpu {

/// The most queries in a tile, and the pitch of every array that has one number for each.
inline constexpr std::int64_t tile_queries = 64;

/// A row for each key or feature, and a column for each query. Vectors so run along the queries, and a softmax never
/// combines lanes. A routine may work on up to a vector of columns past the last.
struct QueryColumns {
  float* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

struct AttentionRoutines {
  /// Also writes each result's derivative to `slopes`.
  void (*soft_cap)(const QueryColumns& scores, float cap, float* slopes);
  /// A step of the online softmax: turns scores into weights, and brings the running `maxima`, `sums` and `outputs`
  /// to the same scale.
  void (*weigh)(const QueryColumns& scores, float* maxima, float* sums, const QueryColumns& outputs);
  /// Turns scores into probabilities, and the probabilities' `gradients` into those of the scores before any cap.
  /// `slopes` is null if there is none.
  void (*differentiate)(const QueryColumns& scores, float* gradients, const float* lse, const float* deltas,
                        const float* slopes);
};

}  // namespace estoc::detail::cpu
