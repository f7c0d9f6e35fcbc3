#pragma once

#include <estoc/tile/ping_pong.hpp>
#include <estoc/tile/register_operand.hpp>

#include "ops/attention/cuda/hopper/config.hpp"
#include "ops/attention/cuda/hopper/tile_softmax.hpp"

namespace estoc::detail {

/// Each warpgroup has 64 rows, and walks a tile's keys from the last to the first. It has one turn for each step, in
/// which it issues Q K^T for this step and P V for the one before, and it computes its softmax while another
/// warpgroup's products run. A tile's first step follows the last one's in the same way.
template <class Kernel>
class PingPongMainloop {
  using T = typename Kernel::Element;
  using QTile = typename Kernel::QTile;
  using KTile = typename Kernel::KTile;
  using VTile = typename Kernel::VTile;
  using PostedTile = typename Kernel::PostedTile;
  using Scores = typename Kernel::Scores;

 public:
  ESTOC_DEVICE PingPongMainloop(const HopperForwardParams& params, typename Kernel::Shared& shared, int warp)
      : params_(params),
        first_row_(warp * Kernel::Output::rows),
        q_(shared.q[0], warp / warpgroup_warps * wgmma_rows),
        k_(shared.k[0]),
        v_(shared.v.tiles[0]),
        tiles_(shared.tiles),
        plans_(shared.plans[warp / warpgroup_warps]),
        q_ring_(shared.q_ring),
        k_ring_(shared.k_ring),
        v_ring_(shared.v_ring),
        turns_(warp / warpgroup_warps, 1, Kernel::consumers),
        softmax_(params, {}) {}

  ESTOC_DEVICE void run() {
    for (PostedTile tile = next_tile(); !tile.is_end();) {
      softmax_ = {params_, tile};
      const bool has_steps = step_ >= plan_.first;
      if (has_steps || plan_.skipped > 0) q_stage_ = q_ring_.wait();
      if (!has_steps && plan_.skipped > 0) q_ring_.release(q_stage_);
      skip_steps();
      if (has_steps) {
        tile = run_tiles();
      } else {
        o_.clear();
        tile = next_tile();
      }
      softmax_.store(params_, o_, softmax_.finish(params_, first_row_));
      softmax_.tile.release();
    }
  }

 private:
  ESTOC_DEVICE PostedTile next_tile() {
    const PostedTile tile = tiles_.next();
    plan_ = plans_[tile.stage].uniform();
    step_ = plan_.last;
    return tile;
  }

  ESTOC_DEVICE void skip_steps() {
    ESTOC_NO_UNROLL
    for (int step = 0; step < plan_.skipped; ++step) {
      turns_.wait();
      turns_.pass();
      k_ring_.release(k_ring_.wait());
      v_ring_.release(v_ring_.wait());
    }
  }

  /// Returns the first tile whose first step this warpgroup does not take, and leaves the one before to be stored.
  ESTOC_DEVICE PostedTile run_tiles() {
    Scores scores;
    k_stage_ = k_ring_.wait();
    turns_.wait();
    start_scores(scores);
    turns_.pass();
    finish_product(scores);
    ESTOC_NO_UNROLL
    for (bool is_first = true;;) {
      k_ring_.release(k_stage_);
      if (Kernel::q_stages == 1 && step_ == plan_.first) q_ring_.release(0);
      const RowValues<> factors = softmax_.weigh(params_, first_row_, scores, step_, !plan_.unmasked.holds(step_));
      weights_ = to_register_operand<T>(scores);
      if (!is_first) OnlineSoftmax<true>::rescale(o_, factors);
      has_output_ = !is_first;
      if (hides_own_output && step_ > plan_.first) k_stage_ = k_ring_.wait();
      is_first = false;
      if (--step_ < plan_.unmasked.end && !run_plain_steps(scores)) continue;

      const TileSoftmax<Kernel> before = softmax_;
      is_first = step_ < plan_.first;
      if (is_first) {
        if (Kernel::q_stages > 1) q_ring_.release(q_stage_);
        const PostedTile next = next_tile();
        if (step_ < plan_.first || plan_.skipped > 0) {
          finish_output<0>(start_output());
          return next;
        }
        softmax_ = {params_, next};
      }
      // The ending is worked out before the turn, which it would hold up. P V goes first, so that the output is stored
      // beside Q K^T.
      typename TileSoftmax<Kernel>::Ending ending{};
      if (is_first) ending = before.finish(params_, first_row_);
      turns_.wait();
      const int v_stage = start_output();
      if (is_first) q_stage_ = q_ring_.wait();
      if (is_first || !hides_own_output) k_stage_ = k_ring_.wait();
      start_scores(scores);
      turns_.pass();
      finish_output<1>(v_stage);
      if (is_first) {
        before.store(params_, o_, ending);
        before.tile.release();
      }
      finish_product(scores);
    }
  }

  /// A warpgroup's softmax can hide its own P V, but then both need their registers at once. With small heads the
  /// softmax is the longer, and the registers are better spent on more warpgroups.
  static constexpr bool hides_own_output = Kernel::value_size > 64;

  /// Nearly all the time is spent here, so it has no branch around anything long, which would miss the instruction
  /// cache. If a base may have to rise, it returns false, and leaves that step's scores to be weighed.
  ESTOC_DEVICE bool run_plain_steps(Scores& scores) {
    ESTOC_NO_UNROLL
    for (; step_ >= plan_.first_plain; --step_) {
      if (!plain_step(scores)) return false;
      has_output_ = true;
    }
    return true;
  }

  ESTOC_DEVICE bool plain_step(Scores& scores) requires hides_own_output {
    turns_.wait();
    start_scores(scores);
    const int v_stage = start_output();
    turns_.pass();
    finish_product<1>(scores);
    if (softmax_.online.may_raise_bases(scores)) {
      finish_output<0>(v_stage);
      __syncwarp();  // Otherwise ptxas takes the whole loop for divergent.
      return false;
    }
    k_ring_.release(k_stage_);
    softmax_.online.exponentiate(scores);
    // The branch also keeps ptxas from lifting the wait for P V above the exponentials.
    pin(scores);
    if (step_ > plan_.first) k_stage_ = k_ring_.wait();
    finish_output<0>(v_stage);
    weights_ = to_register_operand<T>(scores);
    return true;
  }

  ESTOC_DEVICE bool plain_step(Scores& scores) requires(!hides_own_output) {
    turns_.wait();
    const int v_stage = start_output();
    k_stage_ = k_ring_.wait();
    start_scores(scores);
    turns_.pass();
    finish_output<1>(v_stage);
    finish_product(scores);
    if (softmax_.online.may_raise_bases(scores)) return false;
    k_ring_.release(k_stage_);
    softmax_.online.exponentiate(scores);
    weights_ = to_register_operand<T>(scores);
    return true;
  }

  ESTOC_DEVICE void start_scores(Scores& scores) {
    start_product(scores, q_.moved_by(sizeof(QTile), q_stage_), k_.moved_by(sizeof(KTile), k_stage_), false);
  }

  ESTOC_DEVICE int start_output() {
    const int stage = v_ring_.wait();
    start_product(o_, weights_, v_.moved_by(sizeof(VTile), stage), has_output_);
    return stage;
  }

  template <int Pending>
  ESTOC_DEVICE void finish_output(int stage) {
    finish_product<Pending>(o_);
    pin(weights_);
    v_ring_.release(stage);
  }

  const HopperForwardParams& params_;
  int first_row_;
  MmaOperand<QTile> q_;
  MmaOperand<KTile> k_;
  MmaOperand<VTile, arch::Major::mn> v_;
  typename Kernel::Tiles::Reader tiles_;
  const StepPlan* plans_;
  typename Kernel::QRing::Consumer q_ring_;
  typename Kernel::Ring::Consumer k_ring_;
  typename Kernel::Ring::Consumer v_ring_;
  PingPong turns_;
  TileSoftmax<Kernel> softmax_;
  StepPlan plan_{};
  int step_ = 0;  // The next whose Q K^T is to be issued.
  int q_stage_ = 0;
  int k_stage_ = 0;
  bool has_output_ = false;  // Otherwise the next P V overwrites `o_`.
  RegisterOperand<T, Kernel::step_keys> weights_{};
  typename Kernel::Output o_;
};

}  // namespace estoc::detail
