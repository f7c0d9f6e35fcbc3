#pragma once

#include <estoc/tile/pipeline.hpp>

namespace estoc {

/// `initialize()` for several pipelines, each with one producer thread, behind a single block barrier. Every thread of
/// the one-dimensional block calls it. For another pipeline of the same block that has several producer threads, call
/// its `set_up(fillers)` just before.
template <int... Stages, int... ConsumerWarps, int... Blocks>
ESTOC_DEVICE void initialize_pipelines(Pipeline<Stages, ConsumerWarps, Blocks>&... pipelines) {
  constexpr bool in_cluster = ((Blocks > 1) || ...);
  (pipelines.set_up(), ...);
  if constexpr (in_cluster) {
    __syncwarp();
    arch::cluster_arrive_relaxed();
  }
  __syncthreads();
  if constexpr (in_cluster) arch::cluster_wait();
}

}  // namespace estoc
