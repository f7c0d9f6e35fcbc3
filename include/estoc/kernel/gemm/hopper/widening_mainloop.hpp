// The mainloop of prepacked weights. They are wgmma's A, which may come from registers, so each consumer loads its own
// rows' codes, widens them to the activations' type and scales them, and no wide copy is ever stored.
#pragma once

#include <estoc/kernel/common/split_k.hpp>
#include <estoc/kernel/gemm/hopper/group_widener.hpp>
#include <estoc/kernel/gemm/hopper/mainloop.hpp>
#include <estoc/tile/register_operand.hpp>
#include <estoc/tile/tensor.hpp>
#include <estoc/tile/tile_cursor.hpp>

namespace estoc::detail {

/// Each half of a warpgroup's slice of a K tile is widened while the half before it is multiplied. One warp widens too
/// slowly to keep up with the memory, so for few tokens two warpgroups have the same rows, and a slice each.
template <class Shared>
class WideningMainloop {
  using Accs = typename Shared::Accs;
  using Acc = typename Shared::Acc;
  using CodeTile = decltype(Shared::Stage::a);
  static constexpr int code_bits = Shared::config.code_bits;
  static constexpr int slices = Shared::config.k_warpgroups;
  static constexpr int row_warps = Shared::config.consumer_warps();
  static constexpr int tile_k = Shared::Tiling::tile_k;
  static constexpr int slice_k = tile_k / slices;
  static constexpr int slice_bytes = CodeTile::columns / slices;
  static constexpr int half_k = slice_k / 2;
  static_assert(Shared::config.swapped && slice_k <= coarse_group && slices <= 2);

 public:
  using Reader = StageReader<Shared>;

  template <class Scheduler>
  ESTOC_DEVICE WideningMainloop(Reader& stages, const Scheduler& scheduler, const WorkTile& tile, Accs& /*acc*/)
      : stages_(stages),
        params_(scheduler.params(tile)),
        k_tiles_(tile.share.k_tiles),
        slice_(slices > 1 && stages.warp >= row_warps ? 1 : 0),
        warp_(stages.warp - slice_ * row_warps),
        lines_(warp_ * Acc::rows + lane_index() % 16, slice_ * slice_bytes + lane_index() / 16 * 16),
        row_(warp_ * Acc::rows + Acc::row(lane_index(), 0)) {
    arch::pin(row_);
  }

  ESTOC_DEVICE void run(Accs& acc) const { params_.in_f16 ? run_in<DType::f16>(acc[0]) : run_in<DType::bf16>(acc[0]); }

  /// Adds the second slice's sums to the first's.
  ESTOC_DEVICE void finish(Accs& acc) const {
    if constexpr (slices == 2) {
      auto& partial = stages_.shared.second_slices[warp_];
      const auto meet = [&] { arch::named_barrier_sync(1 + warp_, 2 * warp_threads); };
      if (slice_ == 1) partial.for_each_quad(acc, [](float4& slot, float* four) { slot = quad_of(four); });
      meet();
      if (slice_ == 0) partial.for_each_quad(acc, [](float4& slot, float* four) { add_quad(four, slot); });
      meet();  // Before the next tile's are written.
    }
  }

 private:
  /// The K tile that is being widened.
  template <class Widener>
  struct Source {
    int k_tile;
    int stage = 0;
    std::uint32_t codes[slice_bytes / 32][4] = {};
    Widener group{};
  };

  template <DType Type>
  ESTOC_DEVICE void run_in(Acc& acc) const {
    const CodeFormat format = params_.weight_groups.format;
    if constexpr (code_bits == 8) {
      format == CodeFormat::int8 ? multiply<Type, CodeFormat::int8>(acc) : multiply<Type, CodeFormat::e4m3>(acc);
    } else {
      switch (format) {
        case CodeFormat::int4: return multiply<Type, CodeFormat::int4>(acc);
        case CodeFormat::int4_fine: return multiply<Type, CodeFormat::int4_fine>(acc);
        case CodeFormat::mxfp4: return multiply<Type, CodeFormat::mxfp4>(acc);
        default: return multiply<Type, CodeFormat::nvfp4>(acc);
      }
    }
  }

  template <DType Type, CodeFormat Format>
  ESTOC_DEVICE void multiply(Acc& acc) const {
    using Stage = typename Shared::template StageOf<Type, Type>;
    using Widener = GroupWidener<ElementType<Type>, Format>;
    const auto& tokens = reinterpret_cast<const Stage&>(stages_.shared.tiles[0]).b;
    RegisterOperand<ElementType<Type>, half_k> halves[2];
    Source<Widener> source{k_tiles_.begin};
    const auto issue = [&](int half) {
      auto b = tile_of<Acc::columns, half_k>(tokens, 0, half);
      const auto in_slice = MmaOperand<decltype(b)>(b).moved_by(sizeof(tokens) / slices, slice_);
      start_product(acc, halves[half], in_slice.moved_by(sizeof(Stage), source.stage),
                    half > 0 || source.k_tile > k_tiles_.begin);
    };

    load_codes(source);
    widen<Format>(halves[0], source, 0);
    ESTOC_NO_UNROLL
    do {
      const int stage = source.stage;
      issue(0);
      widen<Format>(halves[1], source, 1);
      issue(1);
      wait_for_products<1>();
      pin(halves[0]);
      if (++source.k_tile < k_tiles_.end) {
        load_codes(source);
        widen<Format>(halves[0], source, 0);
      }
      // ptxas would serialise wgmmas that were in flight round the loop.
      finish_product(acc);
      pin(halves[1]);
      stages_.release(stage);
    } while (source.k_tile < k_tiles_.end);

    if constexpr (Widener::shortfall > 0) {
      ESTOC_UNROLL
      for (float& value : acc.values) value *= 1 << Widener::shortfall;
    }
  }

  template <class Widener>
  ESTOC_DEVICE void load_codes(Source<Widener>& source) const {
    source.stage = stages_.wait();
    ESTOC_UNROLL
    for (int i = 0; i < slice_bytes / 32; ++i) {
      arch::load_matrices(source.codes[i], &lines_.in(stages_.shared.tiles[source.stage].a, 0, 32 * i));
    }
  }

  /// Registers alternate between the lane's two rows, in both codes and weights.
  template <CodeFormat Format, class Operand, class Widener>
  ESTOC_DEVICE void widen(Operand& weights, Source<Widener>& source, int half) const {
    constexpr int pairs_per_word = 16 / code_bits;
    ESTOC_UNROLL
    for (int step = 0; step < half_k / finest_group; ++step) {
      const int k = half * half_k + step * finest_group;
      if (k % scale_depth_of(Format) == 0) {
        source.group = {stages_.shared.a_scales[source.stage], row_ + row_of_line<Format>(source.k_tile, k),
                        params_.weight_groups};
      }
      ESTOC_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int pair = k / 8 + i / 2;  // Of the lane's, along its row.
        const int word = pair / pairs_per_word;
        weights.registers[step][i] =
            source.group.weights(source.codes[word / 2][word % 2 * 2 + i % 2], pair % pairs_per_word, i % 2);
      }
    }
  }

  /// Where the group that holds index `k` of the slice starts, among a stage's scales. FP4's groups have only one size.
  template <CodeFormat Format>
  [[nodiscard]] ESTOC_DEVICE int row_of_line(int k_tile, int k) const {
    constexpr int depth = scale_depth_of(Format);
    constexpr bool known = Format == CodeFormat::mxfp4 || Format == CodeFormat::nvfp4 || depth >= tile_k;
    return Shared::Tiling::tile_m * (known
                                         ? slice_ * (slice_k / depth) + k / depth
                                         : params_.weight_groups.groups_between(k_tile * tile_k, slice_ * slice_k + k));
  }

  Reader& stages_;
  const HopperGemmParams& params_;
  KRange k_tiles_;
  int slice_;
  int warp_;                    // Among those of its slice.
  TileCursor<CodeTile> lines_;  // Where this lane points ldmatrix.
  int row_;                     // The upper of the two that it multiplies.
};

}  // namespace estoc::detail
