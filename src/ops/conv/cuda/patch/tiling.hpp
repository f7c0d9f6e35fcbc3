// Cutting y's pixels into the tiles of a patch kernel.
#pragma once

#include <functional>
#include <optional>

#include "ops/conv/cuda/patch/params.hpp"
#include "ops/conv/cuda/queue.hpp"

namespace estoc::detail {

struct PatchTile {
  std::int64_t images = 1, rows = 1, columns = 1;

  [[nodiscard]] std::int64_t pixels() const { return images * rows * columns; }
};

/// An activation as a patch kernel reads it, for `groups` at a time.
struct PatchSource {
  const ConvTensor& tensor;
  ConvAxis rows;
  ConvAxis columns;
  std::int64_t channels;
  std::int64_t groups;

  static PatchSource of_x(const ConvProblem& problem, std::int64_t groups);
  static PatchSource of_dy(const ConvProblem& problem, std::int64_t groups);

  [[nodiscard]] std::int64_t group_vectors() const { return ceil_div(channels, vector_channels); }
  /// Of one buffer. It may be too large for an integer.
  [[nodiscard]] double vectors(const PatchTile& tile) const;
  [[nodiscard]] PatchOperand for_kernel(const PatchTile& tile) const;
};

/// What a kernel needs for each tile.
struct PatchDemand {
  std::int64_t slabs;
  int most_pixels;
  int ctas_per_sm;  // That its registers allow.
  double fixed_bytes;
  std::function<double(const PatchTile&)> vectors;  // That it loads, into each of two buffers.
  std::function<double(const PatchTile&)> product_clocks;
};

struct PatchTiling {
  PatchTile tile;
  int shared_bytes;
  int sharers;
  int ctas;
  double clocks;  // Of the busiest SM.

  /// The quickest of the tiles that fit in shared memory, if any does.
  static std::optional<PatchTiling> choose(const ConvProblem& problem, const PatchDemand& demand,
                                           const ConvQueue& queue);

  /// All but the output.
  [[nodiscard]] PatchParams params(const ConvProblem& problem, const PatchSource& x, std::int64_t slabs) const;
  [[nodiscard]] Launch launch() const {
    return {.grid = {static_cast<unsigned>(ctas)}, .block = {patch_threads}, .shared_bytes = shared_bytes};
  }
};

}  // namespace estoc::detail
