// The mainloop of prepacked s4 weights by e4m3 activations. A code is exact in e4m3, but not once it is scaled. So each
// 128 of K is multiplied without its scales, and then promoted.
#pragma once

#include <estoc/kernel/common/fragment_io.hpp>
#include <estoc/kernel/gemm/hopper/fp8_mainloops.hpp>
#include <estoc/kernel/gemm/hopper/group_widener.hpp>
#include <estoc/kernel/gemm/hopper/k_slice.hpp>
#include <estoc/tile/register_operand.hpp>
#include <estoc/tile/tensor.hpp>
#include <estoc/tile/tile_cursor.hpp>

namespace estoc::detail {

/// Two warpgroups that have an SM to themselves ping-pong, so that one widens and promotes while the other multiplies.
template <class Shared>
class Fp8WideningMainloop {
  using Accs = typename Shared::Accs;
  using Acc = typename Shared::Acc;
  using Stage = typename Shared::Stage;
  using Slice = KSlice<Shared>;
  using Weights = RegisterOperand<e4m3, coarse_group>;
  using Turns =
      std::conditional_t<Shared::config.consumers() == 2 && Shared::config.ctas_per_sm == 1, PingPong, NoTurns>;
  static constexpr int tile_k = Shared::Tiling::tile_k;
  static constexpr int parts = Slice::depth / coarse_group;
  static_assert(Shared::config.swapped);

 public:
  struct Reader : StageReader<Shared> {
    ESTOC_DEVICE Reader(Shared& storage, int warp_in_cta, bool gathered)
        : StageReader<Shared>(storage, warp_in_cta, gathered), turns(this->warpgroup()) {}

    Turns turns;
  };

  template <class Scheduler>
  ESTOC_DEVICE Fp8WideningMainloop(Reader& stages, const Scheduler& scheduler, const WorkTile& tile, Accs& /*acc*/)
      : stages_(stages),
        groups_(scheduler.params(tile).weight_groups),
        k_tiles_(tile.share.k_tiles),
        slice_(stages.warp),
        lines_(slice_.warp * Acc::rows + lane_index() % 16, slice_.index * Slice::code_bytes + lane_index() / 16 * 16),
        row_(slice_.warp * Acc::rows + Acc::row(lane_index(), 0)) {
    arch::pin(row_);
  }

  ESTOC_DEVICE void run(Accs& acc) const {
    Weights weights;
    Acc block_acc;
    std::uint32_t codes[2][4];
    int k_tile = k_tiles_.begin;
    int next = stages_.wait();
    acc[0].clear();
    load_codes(codes, next, 0);
    widen(weights, codes);
    ESTOC_NO_UNROLL
    do {
      const int stage = next;
      const int first_k = k_tile * tile_k;
      ESTOC_UNROLL
      for (int part = 0; part < parts; ++part) {
        auto b = tile_of<Acc::columns, coarse_group>(stages_.shared.tiles[0].b, 0, part);
        const std::uint32_t scales =
            both_rows(stages_.shared.a_scales[stage].scales,
                      groups_.groups_between(first_k, slice_.index * Slice::depth + part * coarse_group) *
                              Shared::Tiling::tile_m +
                          row_);
        const auto in_slice = MmaOperand<decltype(b)>(b).moved_by(sizeof(Stage::b) / Slice::count, slice_.index);
        pin(weights);
        stages_.turns.wait();
        start_product(block_acc, weights, in_slice.moved_by(sizeof(Stage), stage), false);
        stages_.turns.pass();
        if (part + 1 < parts) {
          load_codes(codes, stage, part + 1);
        } else if (++k_tile < k_tiles_.end) {
          next = stages_.wait();
          load_codes(codes, next, 0);
        }
        const float of_row[] = {widen_half(scales & 0xffff, groups_.scale_type),
                                widen_half(scales >> 16, groups_.scale_type)};
        finish_product(block_acc);
        pin(weights);
        if (part + 1 == parts) stages_.release(stage, scales != ~0U);  // Prepacked scales are never NaN.
        widen(weights, codes);
        ESTOC_UNROLL
        for (int i = 0; i < Acc::count; ++i) {
          acc[0].values[i] = fmaf(of_row[Acc::row(0, i) / 8], block_acc.values[i], acc[0].values[i]);
        }
      }
    } while (k_tile < k_tiles_.end);

    ESTOC_UNROLL
    for (float& value : acc[0].values) value *= 256;
  }

  ESTOC_DEVICE void finish(Accs& acc) const { slice_.add_up(stages_.shared, acc); }

 private:
  ESTOC_DEVICE void load_codes(std::uint32_t (&codes)[2][4], int stage, int part) const {
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) {
      arch::load_matrices(codes[i], &lines_.in(stages_.shared.tiles[stage].a, 0, 64 * part + 32 * i));
    }
  }

  /// Up to 16, the bits of an e4m3 magnitude count steps of 1/512. So adding a folded code's sign to it, and to the top
  /// of its byte, makes 1/256 of its value. Registers alternate between the lane's two rows.
  ESTOC_DEVICE static void widen(Weights& weights, const std::uint32_t (&codes)[2][4]) {
    ESTOC_UNROLL
    for (int i = 0; i < 16; ++i) {
      const int step = i / 4;
      const std::uint32_t word = codes[step / 2][step % 2 * 2 + i % 2] >> (i % 4 / 2 * 4);
      weights.registers[step][i % 4] = (word & 0x01010101) * 0x81 + (word & 0x0f0f0f0f);
    }
  }

  Reader& stages_;
  const WeightGroups& groups_;
  KRange k_tiles_;
  Slice slice_;
  TileCursor<decltype(Stage::a)> lines_;  // Where this lane points ldmatrix.
  int row_;                               // The upper of the two that it multiplies.
};

}  // namespace estoc::detail
