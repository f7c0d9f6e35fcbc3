#pragma once

#include <estoc/tile/ping_pong.hpp>
#include <estoc/tile/register_operand.hpp>
#include <estoc/tile/staged_store.hpp>
#include <estoc/tile/tile_cursor.hpp>

#include "ops/attention/cuda/hopper/backward_config.hpp"
#include "ops/attention/cuda/row_io.hpp"
#include "ops/attention/cuda/scores.hpp"

namespace estoc::detail {

/// Each of two warpgroups keeps the gradients of 64 keys and their values. The scores are computed transposed, with a
/// row for each key, so that P and dS are wgmma's A straight from registers. A step is two turns of ping-pong:
///
///     S = K Q^T and dP = V dO^T;    then dV += P dO, dK += dS Q, and half of dQ = dS^T K.
template <class Kernel>
class BackwardMainloop {
  using T = typename Kernel::Element;
  using KeyTile = typename Kernel::KeyTile;
  using QueryTile = typename Kernel::QueryTile;
  using ScoreTile = typename Kernel::ScoreTile;
  using Scores = Accumulator<Kernel::step_queries>;
  using Chunk = Accumulator<16>;
  using Weights = RegisterOperand<T, Kernel::step_queries>;
  using Gradient = Accumulator<Kernel::head_size>;
  static constexpr auto by_rows = arch::Major::mn;

 public:
  ESTOC_DEVICE BackwardMainloop(const HopperBackwardParams& params, typename Kernel::Shared& shared, int warp)
      : params_(params),
        shared_(shared),
        warp_(warp),
        key_ring_(shared.key_ring),
        query_ring_(shared.query_ring),
        sum_ring_(shared.sum_ring),
        turns_(warpgroup()) {}

  ESTOC_DEVICE void run(typename Kernel::PostedTile tile) {
    const Span steps = uniform((*tile).seen.in_steps_of(Kernel::step_queries));
    // Rows past the last key must give zeros too.
    const Span unmasked =
        uniform((*tile).used < Kernel::tile_keys ? Span{} : (*tile).unmasked_steps(Kernel::step_queries));
    d_k_.clear();
    d_v_.clear();
    if (steps.size() > 0) {
      key_ring_.wait();
      Kernel::for_each_step(params_.tiling, 0, steps,
                            [&](int /*head*/, int step) { run_step(tile, step, !unmasked.holds(step)); });
      key_ring_.release(0);
    }
    const float scale = params_.scales.scale;
    const TokenTile own = *tile;
    store_accumulator<T>(params_.d_k.type == DType::f32, params_.d_k.columns, rows().in(params_.d_k, own), 0, d_k_,
                         {{scale, scale}});
    store_accumulator<T>(params_.d_v.type == DType::f32, params_.d_v.columns, rows().in(params_.d_v, own), 0, d_v_,
                         {{1, 1}});
  }

 private:
  static constexpr int scores_barrier = 3;  // After ping-pong's two.

  [[nodiscard]] ESTOC_DEVICE int warpgroup() const { return warp_ / warpgroup_warps; }
  [[nodiscard]] ESTOC_DEVICE LaneRows rows() const { return LaneRows(warp_ * Scores::rows); }

  ESTOC_DEVICE void run_step(typename Kernel::PostedTile tile, int step, bool is_masked) {
    const int stage = query_ring_.wait();
    const int own_keys = warpgroup() * wgmma_rows;
    Scores p;
    Scores d_s;
    turns_.wait();
    start_product(p, MmaOperand<KeyTile>(shared_.k, own_keys), MmaOperand<QueryTile>(shared_.q[stage]), false);
    start_product(d_s, MmaOperand<KeyTile>(shared_.v, own_keys), MmaOperand<QueryTile>(shared_.d_o[stage]), false);
    turns_.pass();
    finish_product(p);
    pin(d_s);
    Weights of_values;
    Weights of_keys;
    const auto differentiate = [&]<bool Capped, bool Masked>(std::bool_constant<Capped>, std::bool_constant<Masked>) {
      // Going 16 queries at a time frees registers as fast as the row terms take them.
      ESTOC_UNROLL
      for (int i = 0; i < Kernel::step_queries / 16; ++i) {
        Chunk scores = p.template chunk<16>(i);
        Chunk gradients = d_s.template chunk<16>(i);
        through_softmax<Capped>(scores, gradients, &shared_.row_terms[stage][16 * i]);
        if constexpr (Masked) {
          const int first = step * Kernel::step_queries + 16 * i;
          const TokenTile own = *tile;
          hide_outside_band(scores, own, rows(), first, 0);
          hide_outside_band(gradients, own, rows(), first, 0);
        }
        memcpy(of_values.registers[i], pack_chunk<T>(scores).pairs, sizeof(PackedChunk));
        memcpy(of_keys.registers[i], pack_chunk<T>(gradients).pairs, sizeof(PackedChunk));
        // dQ sums over all the tile's keys, so it needs both warpgroups' dS, in shared memory.
        arch::store_matrices(&own_d_s_.in(shared_.d_s[stage], 0, 16 * i), of_keys.registers[i]);
      }
    };
    if (params_.scales.softcap > 0) {
      differentiate(std::true_type{}, std::true_type{});
    } else if (is_masked) {
      differentiate(std::false_type{}, std::true_type{});
    } else {
      differentiate(std::false_type{}, std::false_type{});
    }
    arch::fence_async_shared();

    // The second warpgroup has the first one's dS by the time its turn comes. The first waits for the second's.
    if (warpgroup() == 1) arch::named_barrier_arrive(scores_barrier, 2 * warpgroup_threads);
    turns_.wait();
    start_product(d_v_, of_values, MmaOperand<QueryTile, by_rows>(shared_.d_o[stage]), true);
    start_product(d_k_, of_keys, MmaOperand<QueryTile, by_rows>(shared_.q[stage]), true);
    if (warpgroup() == 0) arch::named_barrier_sync(scores_barrier, 2 * warpgroup_threads);
    Accumulator<QuerySums::half_side> d_q;
    start_product(
        d_q,
        MmaOperand<ScoreTile, by_rows>(shared_.d_s[stage], QuerySums::first_query(Kernel::step_queries, warpgroup())),
        MmaOperand<KeyTile, by_rows>(shared_.k, QuerySums::first_column(Kernel::step_queries, warpgroup())), false);
    turns_.pass();
    finish_product<1>(d_k_);
    pin(d_v_);
    pin(of_values);
    pin(of_keys);
    query_ring_.release(stage);
    finish_product(d_q);
    hand_to_writer(d_q);
  }

  /// Turns scores into probabilities, and their gradients into those of the scores.
  template <bool Capped>
  ESTOC_DEVICE void through_softmax(Chunk& scores, Chunk& gradients, const RowTerms* terms) const {
    if constexpr (Capped) cap_scores_quickly(scores, params_.scales.scale_over_cap);
    const float scale_log2 = (Capped ? params_.scales.softcap : params_.scales.scale) * log2_e;
    ESTOC_UNROLL
    for (int i = 0; i < Chunk::count; ++i) {
      const float4 two = reinterpret_cast<const float4*>(terms)[i / 4 * 4 + lane_index() % 4];
      const RowTerms own = i % 2 == 0 ? RowTerms{two.x, two.y} : RowTerms{two.z, two.w};
      const float score = scores.values[i];
      scores.values[i] = arch::approximate_exp2(fmaf(score, scale_log2, -own.lse * log2_e));
      gradients.values[i] = scores.values[i] * (gradients.values[i] - own.delta);
      if constexpr (Capped) gradients.values[i] *= fmaf(-score, score, 1);
    }
  }

  ESTOC_DEVICE void hand_to_writer(const Accumulator<QuerySums::half_side>& d_q) {
    const int buffer = sum_ring_.acquire();
    ESTOC_UNROLL
    for (int i = 0; i < d_q.count / 4; ++i) {
      const float* const four = &d_q.values[4 * i];
      shared_.sums[buffer][i][threadIdx.x] = {four[0], four[1], four[2], four[3]};
    }
    arch::fence_async_shared();
    __syncwarp();
    if (lane_index() == 0) arch::barrier_arrive(sum_ring_.landing(buffer));
  }

  const HopperBackwardParams& params_;
  typename Kernel::Shared& shared_;
  int warp_;
  typename Kernel::KeyRing::Consumer key_ring_;
  typename Kernel::QueryRing::Consumer query_ring_;
  typename Kernel::SumRing::Producer sum_ring_;
  PingPong turns_;
  TileCursor<ScoreTile> own_d_s_{warp_ * Scores::rows + lane_index() % 16, lane_index() / 16 * 8};
  Gradient d_k_;
  Gradient d_v_;
};

}  // namespace estoc::detail
