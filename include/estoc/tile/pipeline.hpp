// A ring of shared-memory stages between producer threads and consumer warps, with a full and an empty mbarrier each.
// It owns the parities and arrival counts. Both sides deal in stage indices, so stages may be laid out in any way.
#pragma once

#include <cstdint>

#include <estoc/arch/arch.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc {

/// Lives in shared memory. With `Blocks` above 1, the blocks of a cluster fill one another's stages by multicast, so a
/// stage is free only when the consumers of all of them have released it.
template <int Stages, int ConsumerWarps, int Blocks = 1>
class Pipeline {
  static_assert(Stages >= 1 && Stages <= warp_threads, "a pipeline has 1 to 32 stages");

  class Position {
   public:
    [[nodiscard]] ESTOC_DEVICE std::uint32_t parity() const { return parity_; }
    [[nodiscard]] ESTOC_DEVICE int stage() const { return stage_; }

    /// Returns the stage that it leaves.
    ESTOC_DEVICE int advance() {
      const int left = stage_;
      if (++stage_ == Stages) {
        stage_ = 0;
        parity_ ^= 1;
      }
      return left;
    }

   private:
    int stage_ = 0;
    std::uint32_t parity_ = 0;
  };

 public:
  /// The part of `initialize` before its block barrier, for several pipelines that share one (`initialize_pipelines`).
  ESTOC_DEVICE void set_up(int fillers = 1) {
    // The instruction takes no address that varies by lane, so one lane is as quick as many.
    const auto set_up_each = [](arch::Barrier(&barriers)[Stages], int arrivals) {
      ESTOC_UNROLL
      for (int stage = 0; stage < Stages; ++stage) arch::barrier_init(barriers[stage], arrivals);
      arch::fence_barrier_init();
    };
    const int warp = warp_index();
    if (warp == 0 && arch::elect_one()) set_up_each(full_, fillers);
    if (warp == (ConsumerWarps > 1 ? 1 : 0) && arch::elect_one()) set_up_each(empty_, ConsumerWarps * Blocks);
  }

  /// Every thread of the one-dimensional block calls this first. `fillers` producer threads will arrive on each stage.
  /// `meanwhile()` runs while the first warps set the barriers up, and must not use the pipeline.
  template <class Meanwhile>
  ESTOC_DEVICE void initialize(int fillers, Meanwhile meanwhile) {
    set_up(fillers);
    if constexpr (Blocks > 1) {
      __syncwarp();
      arch::cluster_arrive_relaxed();
    }
    meanwhile();
    __syncthreads();
    if constexpr (Blocks > 1) arch::cluster_wait();
  }

  ESTOC_DEVICE void initialize(int fillers = 1) {
    initialize(fillers, [] {});
  }

  /// Each producer thread has its own, and for each stage calls `acquire` and then one of the two `expect` functions.
  class Producer {
   public:
    ESTOC_DEVICE explicit Producer(Pipeline& pipeline) : pipeline_(pipeline) {}

    /// Waits for the next stage to be free, and returns its index.
    ESTOC_DEVICE int acquire() {
      arch::barrier_wait(pipeline_.empty_[position_.stage()], position_.parity() ^ 1);
      return position_.advance();
    }

    /// Passes over a stage that another producer fills in this one's place. At most `Stages` of them may take turns.
    ESTOC_DEVICE void skip() { position_.advance(); }

    /// The stage is full once these bytes, from any block's loads, have landed on the barrier that this returns.
    ESTOC_DEVICE arch::Barrier& expect_bytes(int stage, int bytes) {
      arch::barrier_arrive_expecting(landing(stage), bytes);
      return landing(stage);
    }

    /// The stage is full once this thread's `arch::copy_async` calls so far have landed.
    ESTOC_DEVICE void expect_copies(int stage) { arch::barrier_arrive_after_copies(landing(stage)); }

    /// For a load into a free stage that is issued ahead of its `expect_bytes`.
    ESTOC_DEVICE arch::Barrier& landing(int stage) { return pipeline_.full_[stage]; }

    /// One producer calls this last, so that other CTAs' consumers do not arrive on a CTA that has exited.
    ESTOC_DEVICE void finish() {
      if constexpr (Blocks > 1) {
        ESTOC_NO_UNROLL
        for (int stage = 0; stage < Stages; ++stage) acquire();
      }
    }

   private:
    Pipeline& pipeline_;
    Position position_;
  };

  /// Each consumer thread has its own, and whole warps make the calls together.
  class Consumer {
   public:
    ESTOC_DEVICE explicit Consumer(Pipeline& pipeline) : pipeline_(pipeline) {}

    /// Waits for the next stage to be full, and returns its index.
    ESTOC_DEVICE int wait() {
      arch::barrier_wait(pipeline_.full_[position_.stage()], position_.parity());
      return position_.advance();
    }

    /// Passes over a stage that other warps take in this one's place. At most `Stages` of them may take turns.
    ESTOC_DEVICE void skip() { position_.advance(); }

    /// The one that the next `wait` or `skip` is for.
    [[nodiscard]] ESTOC_DEVICE int next_stage() const { return position_.stage(); }

    /// Says that this warp and its wgmmas have finished reading the stage. The arrival can overtake an ordinary load
    /// that was only issued, and TMA would then refill the stage under it. So after such loads, either call
    /// `arch::fence_async_shared` or, more cheaply, pass as `loaded` a `true` that was computed from their values.
    /// Loads that a product has taken as its operand need neither.
    ESTOC_DEVICE void release(int stage) { release_if(stage, true); }
    ESTOC_DEVICE void release(int stage, bool loaded) { release_if(stage, arch::depends_on_loads(loaded)); }

   private:
    ESTOC_DEVICE void release_if(int stage, bool loaded) {
      __syncwarp();
      if constexpr (Blocks == 1) {
        if (loaded && lane_index() == 0) arch::barrier_arrive(pipeline_.empty_[stage]);
      } else {
        if (loaded && lane_index() < Blocks) arch::barrier_arrive_on_peer(pipeline_.empty_[stage], lane_index());
      }
    }

    Pipeline& pipeline_;
    Position position_;
  };

 private:
  arch::Barrier full_[Stages];
  arch::Barrier empty_[Stages];
};

}  // namespace estoc
