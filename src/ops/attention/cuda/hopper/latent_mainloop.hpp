#pragma once

#include <estoc/tile/register_operand.hpp>

#include "ops/attention/cuda/hopper/config.hpp"
#include "ops/attention/cuda/hopper/tile_softmax.hpp"

namespace estoc::detail {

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

  ESTOC_DEVICE void run() {
    shared_.tiles.for_each([&](typename Kernel::PostedTile tile) { run_tile(tile); });
  }

 private:
  ESTOC_DEVICE void run_tile(typename Kernel::PostedTile tile) {
    const bool leads = warp_ < warpgroup_warps;
    const int first_column = leads ? 0 : Output::columns;
    const int first_row = warp_ % warpgroup_warps * Output::rows;
    TileSoftmax<Kernel> softmax(params_, tile);
    const Span steps = uniform((*tile).seen.in_steps_of(Kernel::step_keys));
    const Span unmasked = uniform((*tile).unmasked_steps(Kernel::step_keys));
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
        factors = softmax.weigh(params_, first_row, scores, step, !unmasked.holds(step));
        weights = to_register_operand<T>(scores);
      }
      hand_over(leads, weights, factors);
      OnlineSoftmax<true>::rescale(o, factors);
      start_product(o, weights, MmaOperand<KTile, arch::Major::mn>(shared_.k[stage], first_column), true);
      finish_product(o);
      pin(weights);
      k_ring_.release(stage);
    }
    // The second warpgroup's own softmax is empty, so it must not write lse.
    auto ending = softmax.finish(params_, first_row, leads);
    Weights none{};
    hand_over(leads, none, ending.factors);
    softmax.store(params_, o, ending, first_column);
  }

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
