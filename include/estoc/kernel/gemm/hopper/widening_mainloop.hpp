// The mainloop of prepacked weights. They are wgmma's A, which may come from registers, so each consumer loads its own
// rows' codes, widens them to the activations' type and scales them, and no wide copy is ever stored.
#pragma once

#include <estoc/kernel/gemm/hopper/group_widener.hpp>
#include <estoc/kernel/gemm/hopper/k_slice.hpp>
#include <estoc/tile/register_operand.hpp>
#include <estoc/tile/tensor.hpp>
#include <estoc/tile/tile_cursor.hpp>

namespace estoc::detail {

/// Each half of a warpgroup's slice of a K tile is widened while the half before it is multiplied.
template <class Shared>
class WideningMainloop {
  using Accs = typename Shared::Accs;
  using Acc = typename Shared::Acc;
  using Slice = KSlice<Shared>;
  using CodeTile = decltype(Shared::Stage::a);
  static constexpr int code_bits = Shared::config.code_bits;
  static constexpr int tile_k = Shared::Tiling::tile_k;
  static constexpr int half_k = Slice::depth / 2;
  static_assert(Shared::config.swapped && Slice::depth <= coarse_group);

  /// A sliced tile has fewer sums than weights, so where a slice is one group its product is scaled instead.
  template <CodeFormat Format>
  static constexpr bool promotes = Format == CodeFormat::int4&& Slice::count > 1;

 public:
  using Reader = StageReader<Shared>;

  template <class Scheduler>
  ESTOC_DEVICE WideningMainloop(Reader& stages, const Scheduler& scheduler, const WorkTile& tile, Accs& /*acc*/)
      : stages_(stages),
        params_(scheduler.params(tile)),
        k_tiles_(tile.share.k_tiles),
        width_(tile),
        slice_(stages.warp),
        lines_(slice_.warp * Acc::rows + lane_index() % 16, slice_.index * Slice::code_bytes + lane_index() / 16 * 16),
        row_(slice_.warp * Acc::rows + Acc::row(lane_index(), 0)) {
    arch::pin(row_);
  }

  ESTOC_DEVICE void run(Accs& acc) const { params_.in_f16 ? run_in<DType::f16>(acc[0]) : run_in<DType::bf16>(acc[0]); }

  ESTOC_DEVICE void finish(Accs& acc) const { slice_.add_up(stages_.shared, acc); }

 private:
  /// The K tile that is being widened.
  template <class Widener>
  struct Source {
    int k_tile;
    int stage = 0;
    std::uint32_t codes[Slice::code_bytes / 32][4] = {};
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
        case CodeFormat::int4_fine:
          return params_.weight_groups.paired_zeros ? multiply<Type, CodeFormat::int4_paired>(acc)
                                                    : multiply<Type, CodeFormat::int4_fine>(acc);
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
    Acc block_acc;
    Acc& product = promotes<Format> ? block_acc : acc;
    if constexpr (promotes<Format>) acc.clear();
    const auto issue = [&](int half) {
      auto b = tile_of<Acc::columns, half_k>(tokens, 0, half);
      const auto in_slice = MmaOperand<decltype(b)>(b).moved_by(sizeof(tokens) / Slice::count, slice_.index);
      width_.narrow(product, [&](auto& part) {
        start_product(part, halves[half], in_slice.moved_by(sizeof(Stage), source.stage),
                      half > 0 || (!promotes<Format> && source.k_tile > k_tiles_.begin));
      });
    };

    load_codes(source);
    widen<Format>(halves[0], source, 0);
    ESTOC_NO_UNROLL
    do {
      const int stage = source.stage;
      const Widener group = source.group;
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
      finish_product(product);
      pin(halves[1]);
      stages_.release(stage);
      if constexpr (promotes<Format>) {
        ESTOC_UNROLL
        for (int i = 0; i < Acc::count; ++i) {
          acc.values[i] = fmaf(group.scale(Acc::row(0, i) / 8), product.values[i], acc.values[i]);
        }
      }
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
    for (int i = 0; i < Slice::code_bytes / 32; ++i) {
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
        const std::uint32_t codes = source.codes[word / 2][word % 2 * 2 + i % 2];
        if constexpr (promotes<Format>) {
          weights.registers[step][i] = source.group.unscaled(codes, pair % pairs_per_word, i % 2);
        } else {
          weights.registers[step][i] = source.group.weights(codes, pair % pairs_per_word, i % 2);
        }
      }
    }
  }

  /// Where the group that holds index `k` of the slice starts, among a stage's scales. FP4's groups have only one size.
  template <CodeFormat Format>
  [[nodiscard]] ESTOC_DEVICE int row_of_line(int k_tile, int k) const {
    constexpr int depth = scale_depth_of(Format);
    constexpr bool known = Format == CodeFormat::mxfp4 || Format == CodeFormat::nvfp4 || depth >= tile_k;
    const int line = known ? slice_.index * (Slice::depth / depth) + k / depth
                           : params_.weight_groups.groups_between(k_tile * tile_k, slice_.index * Slice::depth + k);
    return Shared::Tiling::tile_m * line;
  }

  Reader& stages_;
  const HopperGemmParams& params_;
  KRange k_tiles_;
  TileWidth<Shared> width_;
  Slice slice_;
  TileCursor<CodeTile> lines_;  // Where this lane points ldmatrix.
  int row_;                     // The upper of the two that it multiplies.
};

}  // namespace estoc::detail
