#pragma once

#include <estoc/tile/ping_pong.hpp>
#include <estoc/tile/register_operand.hpp>

#include "ops/attention/cuda/hopper/config.hpp"
#include "ops/attention/cuda/hopper/tile_softmax.hpp"

#ifndef XQK
#define XQK 0
#endif
#ifndef XSIGN
#define XSIGN 1
#endif
#ifndef XTURN
#define XTURN 1
#endif

namespace estoc::detail {

/// Each warpgroup has 64 rows, and walks a tile's keys from the last to the first. In its turn it issues P V for the
/// step before and Q K^T for this one, and it computes its softmax while another warpgroup's products run. A tile's
/// first step follows the last one's in the same way, so the tensor core does not wait for the epilogue either.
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
        q_ring_(shared.q_ring),
        k_ring_(shared.k_ring),
        v_ring_(shared.v_ring),
        turns_(warp / warpgroup_warps, 1, Kernel::consumers),
        softmax_(params, {}) {}

  ESTOC_DEVICE void run() {
    for (PostedTile tile = tiles_.next(); !tile.is_end();) {
      softmax_ = {params_, tile};
      if (has_keys(tile)) {
        tile = run_tiles_with_keys();
      } else {
        o_.clear();
        tile = tiles_.next();
      }
      store(softmax_);
    }
  }

 private:
  ESTOC_DEVICE static bool has_keys(PostedTile tile) { return __any_sync(~0U, (*tile).seen.size() > 0) != 0; }

  /// Returns the first tile that has none, and leaves the one before it to be stored.
  ESTOC_DEVICE PostedTile run_tiles_with_keys() {
    Scores scores;
    find_steps();
    q_stage_ = q_ring_.wait();
    int k_stage = start_scores(scores);
    finish_product(scores);
    ESTOC_NO_UNROLL
    for (bool is_first = true;;) {
      k_ring_.release(k_stage);
      if (Kernel::q_stages == 1 && step_ == first_step_) q_ring_.release(0);
      const RowValues<> factors = softmax_.weigh(params_, first_row_, scores, step_, !unmasked_.holds(step_));
      weights_ = to_register_operand<T>(scores);
      if (!is_first) OnlineSoftmax<true>::rescale(o_, factors);
      has_output_ = !is_first;
      ESTOC_NO_UNROLL
      for (--step_; plain_.holds(step_); --step_) plain_step();

      const TileSoftmax<Kernel> before = softmax_;
      is_first = step_ < first_step_;
      if (is_first) {
        if (Kernel::q_stages > 1) q_ring_.release(q_stage_);
        const PostedTile next = tiles_.next();
        if (!has_keys(next)) {
          finish_output<0>(start_output());
          return next;
        }
        softmax_ = {params_, next};
        find_steps();
      }
      if (XTURN) turns_.wait();
      const int v_stage = start_output();
      if (is_first) q_stage_ = q_ring_.wait();
      k_stage = start_scores(scores);
      if (XTURN) turns_.pass();
      finish_output<1>(v_stage);
      if (is_first) store(before);
      finish_product(scores);
    }
  }

  /// Nearly all the time is spent here, so it has no branch around anything long, which would miss the instruction
  /// cache.
  ESTOC_DEVICE void plain_step() {
    Scores scores;
    if (XTURN) turns_.wait();
#if XQK
    const int k_stage = start_scores(scores);
    const int v_stage = start_output();
    if (XTURN) turns_.pass();
    finish_product<1>(scores);
    k_ring_.release(k_stage);
    const RowValues<> factors = softmax_.online.update(scores);
    if (step_ > first_step_) {
      auto ahead = k_ring_;
      ahead.wait();
    }
    finish_output<0>(v_stage);
    weights_ = to_register_operand<T>(scores);
    OnlineSoftmax<true>::rescale(o_, factors);
#else
    const int v_stage = start_output();
    const int k_stage = start_scores(scores);
    if (XTURN) turns_.pass();
    finish_output<1>(v_stage);
    finish_product(scores);
    k_ring_.release(k_stage);
    if (XSIGN) {
      softmax_.online.update_by_signs(scores, o_);
    } else {
      OnlineSoftmax<true>::rescale(o_, softmax_.online.update(scores));
    }
    weights_ = to_register_operand<T>(scores);
#endif
    has_output_ = true;
  }

  ESTOC_DEVICE void store(const TileSoftmax<Kernel>& softmax) const {
    softmax.store(params_, first_row_, o_, softmax.finish(params_, first_row_));
    softmax.tile.release();
  }

  ESTOC_DEVICE void find_steps() {
    const TokenTile tile = *softmax_.tile;
    const Span steps = uniform(tile.seen.in_steps_of(Kernel::step_keys));
    unmasked_ = uniform(tile.unmasked_steps(Kernel::step_keys));
    // A lone stage for the queries is released in the last step, so that the next ones can be loaded in time.
    plain_ = {max(unmasked_.begin, steps.begin + (Kernel::q_stages == 1 ? 1 : 0)),
              params_.scales.softcap > 0 ? 0 : unmasked_.end};
    step_ = steps.end - 1;
    first_step_ = steps.begin;
  }

  ESTOC_DEVICE int start_scores(Scores& scores) {
    const int stage = k_ring_.wait();
    start_product(scores, q_.moved_by(sizeof(QTile), q_stage_), k_.moved_by(sizeof(KTile), stage), false);
    return stage;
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
  typename Kernel::QRing::Consumer q_ring_;
  typename Kernel::Ring::Consumer k_ring_;
  typename Kernel::Ring::Consumer v_ring_;
  PingPong turns_;
  TileSoftmax<Kernel> softmax_;
  bool has_output_ = false;  // Otherwise the next P V overwrites `o_`.
  int q_stage_ = 0;
  int step_ = -1;  // The next whose Q K^T is to be issued.
  int first_step_ = 0;
  Span unmasked_;
  Span plain_;
  RegisterOperand<T, Kernel::step_keys> weights_{};
  typename Kernel::Output o_;
};

}  // namespace estoc::detail
