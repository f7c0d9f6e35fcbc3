// The mainloops of Hopper's forward kernel. Each walks a tile's keys from the last to the first.
#pragma once

#include <estoc/tile/ping_pong.hpp>
#include <estoc/tile/register_operand.hpp>

#include "ops/attention/cuda/hopper/config.hpp"
#include "ops/attention/cuda/softmax.hpp"

namespace estoc::detail {

/// Turns the dot products of one tile into weights, a step at a time.
template <class Kernel>
class TileSoftmax {
 public:
  ESTOC_DEVICE TileSoftmax(const HopperForwardParams& params, typename Kernel::PostedTile tile, int first_row)
      : params_(params),
        tile_(tile),
        first_row_(first_row),
        steps_(uniform((*tile).seen.in_steps_of(Kernel::step_keys))),
        unmasked_(uniform((*tile).unmasked_steps(Kernel::step_keys))),
        softmax_(params.scales.softcap > 0 ? params.scales.softcap : params.scales.scale) {}

  [[nodiscard]] ESTOC_DEVICE Span steps() const { return steps_; }

  /// Returns the factors for the output so far.
  ESTOC_DEVICE RowValues<> weigh(typename Kernel::Scores& scores, int step) {
    if (__builtin_expect(params_.scales.softcap > 0, 0)) cap_scores(scores, params_.scales.scale_over_cap);
    if (!unmasked_.holds(step)) hide_outside_band(scores, *tile_, rows(), step * Kernel::step_keys);
    return softmax_.template update<true>(scores);
  }

  /// Writes lse, and returns the factors that normalise the output.
  ESTOC_DEVICE RowValues<> finish() const {
    const TokenTile tile = *tile_;
    const auto [factors, lse] = softmax_.finish(params_.problem.sinks, tile, rows());
    const HeadRows& array = output_of(params_, tile).lse;
    if (array.present() && lane_index() % 4 == 0) {
      const RowValues<std::byte*> places = rows().in(array, tile.output_place(), tile);
      ESTOC_UNROLL
      for (int i = 0; i < 2; ++i) {
        if (places[i] != nullptr) *reinterpret_cast<float*>(places[i]) = lse[i];
      }
    }
    return factors;
  }

  /// The epilogue, for the output's columns from `first` on.
  ESTOC_DEVICE void store(typename Kernel::Output& o, const RowValues<>& factors, int first = 0) const {
    const TokenTile tile = *tile_;
    const HeadRows& array = output_of(params_, tile).o;
    scale_rows(o, factors);
    store_accumulator<typename Kernel::Element>(array, rows().in(array, tile.output_place(), tile), first, o);
  }

 private:
  [[nodiscard]] ESTOC_DEVICE LaneRows rows() const { return {params_.tiling, first_row_}; }

  const HopperForwardParams& params_;
  typename Kernel::PostedTile tile_;
  int first_row_;
  Span steps_;
  Span unmasked_;
  OnlineSoftmax softmax_;
};

/// Each warpgroup has 64 rows. In its turn it issues Q K^T for one step and P V for the step before, and it computes
/// its softmax while another warpgroup's products run.
template <class Kernel>
class PingPongMainloop {
  using T = typename Kernel::Element;
  using QTile = typename Kernel::QTile;
  using KTile = typename Kernel::KTile;
  using VTile = typename Kernel::VTile;

 public:
  ESTOC_DEVICE PingPongMainloop(const HopperForwardParams& params, typename Kernel::Shared& shared, int warp)
      : params_(params),
        first_row_(warp * Kernel::Output::rows),
        q_(shared.q[0], warp / warpgroup_warps * wgmma_rows),
        k_(shared.k[0]),
        v_(shared.v.tiles[0]),
        q_ring_(shared.q_ring),
        k_ring_(shared.k_ring),
        v_ring_(shared.v_ring),
        turns_(warp / warpgroup_warps, 1, Kernel::consumers) {}

  ESTOC_DEVICE void run(typename Kernel::PostedTile tile) {
    TileSoftmax<Kernel> softmax(params_, tile, first_row_);
    const Span steps = softmax.steps();
    typename Kernel::Output o;
    o.clear();
    if (steps.size() > 0) {
      const int q_stage = q_ring_.wait();
      const MmaOperand<QTile> q = q_.moved_by(sizeof(QTile), q_stage);
      typename Kernel::Scores scores;
      int k_stage = k_ring_.wait();
      start_product(scores, q, k_.moved_by(sizeof(KTile), k_stage), false);
      finish_product(scores);
      k_ring_.release(k_stage);
      softmax.weigh(scores, steps.end - 1);
      RegisterOperand<T, Kernel::step_keys> weights = to_register_operand<T>(scores);
      if (steps.size() > 1) k_stage = k_ring_.wait();

      ESTOC_NO_UNROLL
      for (int step = steps.end - 2; step >= steps.begin; --step) {
        turns_.wait();
        start_product(scores, q, k_.moved_by(sizeof(KTile), k_stage), false);
        const int v_stage = v_ring_.wait();
        start_product(o, weights, v_.moved_by(sizeof(VTile), v_stage), true);
        turns_.pass();
        finish_product<1>(scores);
        k_ring_.release(k_stage);
        const RowValues<> factors = softmax.weigh(scores, step);
        // The branch also keeps ptxas from lifting the wait for P V above the exponentials, which are to overlap it.
        if (step > steps.begin) k_stage = k_ring_.wait();
        finish_product(o);
        pin(weights);
        v_ring_.release(v_stage);
        weights = to_register_operand<T>(scores);
        OnlineSoftmax::rescale(o, factors);
      }
      q_ring_.release(q_stage);

      const int v_stage = v_ring_.wait();
      start_product(o, weights, v_.moved_by(sizeof(VTile), v_stage), true);
      finish_product(o);
      pin(weights);
      v_ring_.release(v_stage);
    }
    softmax.store(o, softmax.finish());
  }

 private:
  const HopperForwardParams& params_;
  int first_row_;
  MmaOperand<QTile> q_;
  MmaOperand<KTile> k_;
  MmaOperand<VTile, arch::Major::mn> v_;
  typename Kernel::QRing::Consumer q_ring_;
  typename Kernel::Ring::Consumer k_ring_;
  typename Kernel::Ring::Consumer v_ring_;
  PingPong turns_;
};

/// Both warpgroups have the same 64 rows, and half of the output's columns each. The first computes the scores and the
/// softmax, and hands the weights over through shared memory. The second's P V runs beside the first's next Q K^T.
template <class Kernel>
class LatentMainloop {
  using T = typename Kernel::Element;
  using QTile = typename Kernel::QTile;
  using KTile = typename Kernel::KTile;
  using Output = typename Kernel::Output;
  using Weights = RegisterOperand<T, Kernel::step_keys>;
  using HandoverRing = decltype(Kernel::Handover::ring);

 public:
  ESTOC_DEVICE LatentMainloop(const HopperForwardParams& params, typename Kernel::Shared& shared, int warp)
      : params_(params),
        shared_(shared),
        warp_(warp),
        q_ring_(shared.q_ring),
        k_ring_(shared.k_ring),
        sender_(shared.v.ring),
        receiver_(shared.v.ring) {}

  ESTOC_DEVICE void run(typename Kernel::PostedTile tile) {
    const bool leads = warp_ < warpgroup_warps;
    const int first_column = leads ? 0 : Output::columns;
    TileSoftmax<Kernel> softmax(params_, tile, warp_ % warpgroup_warps * Output::rows);
    const Span steps = softmax.steps();
    Output o;
    o.clear();
    Weights weights{};
    RowValues<> factors;
    if (leads && steps.size() > 0) q_ring_.wait();
    ESTOC_NO_UNROLL
    for (int step = steps.end - 1; step >= steps.begin; --step) {
      const int stage = k_ring_.wait();
      if (leads) {
        typename Kernel::Scores scores;
        start_product(scores, MmaOperand<QTile>(shared_.q[0]), MmaOperand<KTile>(shared_.k[stage]), false);
        finish_product(scores);
        if (step == steps.begin) q_ring_.release(0);
        factors = softmax.weigh(scores, step);
        weights = to_register_operand<T>(scores);
      }
      hand_over(leads, weights, factors);
      OnlineSoftmax::rescale(o, factors);
      start_product(o, weights, MmaOperand<KTile, arch::Major::mn>(shared_.k[stage], first_column), true);
      finish_product(o);
      pin(weights);
      k_ring_.release(stage);
    }
    if (leads) factors = softmax.finish();
    Weights none{};
    hand_over(leads, none, factors);
    softmax.store(o, factors, first_column);
  }

 private:
  ESTOC_DEVICE void hand_over(bool sends, Weights& weights, RowValues<>& factors) {
    typename Kernel::Handover& slots = shared_.v;
    const auto thread = static_cast<int>(threadIdx.x % warpgroup_threads);
    if (sends) {
      const int stage = sender_.acquire();
      ESTOC_UNROLL
      for (int i = 0; i < Kernel::step_keys / 16; ++i) {
        const auto& words = weights.registers[i];
        slots.weights[i][thread] = {words[0], words[1], words[2], words[3]};
      }
      slots.factors[thread] = {factors[0], factors[1]};
      arch::barrier_arrive(sender_.landing(stage));
    } else {
      const int stage = receiver_.wait();
      ESTOC_UNROLL
      for (int i = 0; i < Kernel::step_keys / 16; ++i) {
        const uint4 words = slots.weights[i][thread];
        memcpy(weights.registers[i], &words, sizeof words);
      }
      factors = {{slots.factors[thread].x, slots.factors[thread].y}};
      arch::fence_async_shared();  // So that the release does not overtake these loads.
      receiver_.release(stage);
    }
  }

  const HopperForwardParams& params_;
  typename Kernel::Shared& shared_;
  int warp_;
  typename Kernel::QRing::Consumer q_ring_;
  typename Kernel::Ring::Consumer k_ring_;
  typename HandoverRing::Producer sender_;
  typename HandoverRing::Consumer receiver_;
};

}  // namespace estoc::detail
