#pragma once

#include <estoc/arch/arch.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc {

/// Makes two warpgroups alternate at the tensor core, so that one does its other arithmetic while the other's wgmmas
/// run. Left alone they fall into step: both multiply, and then the tensor core idles while both do the rest.
///
///     PingPong turns(warp_index() / warpgroup_warps);
///     turns.wait();
///     start_product(acc, a, b, false);
///     turns.pass();
///
/// Every thread of both warpgroups makes one, and both take the same number of turns. Warpgroup 0 goes first. More
/// than two take their turns in a ring.
class PingPong {
 public:
  /// `warpgroup` counts from 0. It takes one named barrier for each warpgroup, from `first_barrier` on.
  ESTOC_DEVICE explicit PingPong(int warpgroup, int first_barrier = 1, int warpgroups = 2)
      : warpgroup_(warpgroup), first_barrier_(first_barrier), warpgroups_(warpgroups) {
    if (warpgroup == warpgroups - 1) pass();
  }

  ESTOC_DEVICE void wait() const {
    // Working out the barrier's number here, and not ahead of the caller's loop, lets ptxas start the wait among the
    // arithmetic before it. Otherwise the wait follows all of that, and an FP8 GEMM is up to 5% slower.
    int warpgroup = warpgroup_;
    arch::pin(warpgroup);
    arch::named_barrier_sync(first_barrier_ + warpgroup, threads);
  }

  ESTOC_DEVICE void pass() const {
    const int next = warpgroups_ == 2 ? 1 - warpgroup_ : (warpgroup_ + 1) % warpgroups_;
    arch::named_barrier_arrive(first_barrier_ + next, threads);
  }

 private:
  static constexpr int threads = 2 * warpgroup_threads;

  int warpgroup_;
  int first_barrier_;
  int warpgroups_;
};

}  // namespace estoc
