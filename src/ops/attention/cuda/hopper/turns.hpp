#pragma once

#include "ops/attention/cuda/hopper/posted_tiles.hpp"

namespace estoc::detail {

/// `PingPong` for turns that may be at ordinary arithmetic, among which ptxas moves barriers as it likes. It cannot
/// tell that a barrier's number equals its twin, so a choice between the two holds the barrier back until `after` is
/// known.
template <int Warpgroups>
class Turns {
 public:
  ESTOC_DEVICE explicit Turns(int warpgroup) : own_(1 + warpgroup), next_(1 + (warpgroup + 1) % Warpgroups) {
    if (warpgroup == Warpgroups - 1) pass();
  }

  ESTOC_DEVICE void wait(bool after = true) const { arch::named_barrier_sync(after ? own_ : own_twin_, threads); }
  ESTOC_DEVICE void pass(bool after = true) const { arch::named_barrier_arrive(after ? next_ : next_twin_, threads); }

 private:
  static constexpr int threads = 2 * warpgroup_threads;

  int own_;
  int next_;
  int own_twin_ = __reduce_max_sync(~0U, lane_index() == 0 ? own_ : 0);
  int next_twin_ = __reduce_max_sync(~0U, lane_index() == 0 ? next_ : 0);
};

}  // namespace estoc::detail
