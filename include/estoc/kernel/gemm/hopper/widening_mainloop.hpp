// The mainloop of prepacked weights. They are wgmma's A, which may come from registers, so each consumer loads its own
// rows' codes, widens them to the activations' type and scales them, and no wide copy is ever stored.
#pragma once

#include <type_traits>

#include <estoc/kernel/gemm/hopper/mainloop.hpp>
#include <estoc/kernel/gemm/widen.hpp>
#include <estoc/tile/register_operand.hpp>
#include <estoc/tile/tensor.hpp>

namespace estoc::detail {

/// One group of a lane's two rows: its scales and zero points, and how they make weights of codes.
template <class T, CodeFormat Format>
class GroupWidener : Pairs<T> {
  using Pairs<T>::multiply, Pairs<T>::power_of_two, Pairs<T>::subtract, Pairs<T>::twice;
  static constexpr bool is_fp4 = Format == CodeFormat::mxfp4 || Format == CodeFormat::nvfp4;
  static constexpr bool is_float = is_fp4 || Format == CodeFormat::e4m3;
  using Integers = IntegerCodes<T, Format == CodeFormat::int8 ? 8 : 4>;
  using Floats = FloatCodes<T, std::conditional_t<is_fp4, e2m1, e4m3>>;

 public:
  /// NVFP4's scales reach 448, which leaves them no room to make up all of their codes' shortfall. So its weights come
  /// out 2 to this power too small.
  static constexpr int shortfall = Format == CodeFormat::nvfp4 ? 9 : 0;

  GroupWidener() = default;

  /// `index` is that of the upper row, among the staged scales.
  template <class Staged>
  ESTOC_DEVICE GroupWidener(const Staged& staged, int index, const WeightGroups& groups) : integers_(groups.is_signed) {
    const auto both_rows = [&](const auto* line) { return __byte_perm(line[index], line[index + 8], 0x5410); };
    scales_ = multipliers(is_fp4 ? both_rows(reinterpret_cast<const std::uint8_t*>(staged.scales))
                                 : both_rows(staged.scales));
    if constexpr (!is_float)
      zeros_ = groups.has_zeros ? Integers::biased_zeros(both_rows(staged.zeros)) : integers_.bias();
  }

  /// One pair of a word, which belongs to the upper (0) or the lower (1) row.
  [[nodiscard]] ESTOC_DEVICE std::uint32_t weights(std::uint32_t word, int pair, int row) const {
    const auto of_row = [&](std::uint32_t both) { return __byte_perm(both, 0, row == 0 ? 0x1010 : 0x3232); };
    if constexpr (is_float) {
      return multiply(Floats::moved(word, pair), of_row(scales_));
    } else {
      return multiply(subtract(integers_.biased(word, pair), of_row(zeros_)), of_row(scales_));
    }
  }

 private:
  /// The scales as `T`, times what their codes fall short by.
  ESTOC_DEVICE static std::uint32_t multipliers(std::uint32_t stored) {
    if constexpr (Format == CodeFormat::mxfp4) {
      // A scale that is too small for f16, beside its row's largest, becomes 0.
      constexpr int rebias = T::Format::bias + Floats::shortfall - e8m0::Format::bias;
      const auto field = [](std::uint32_t exponent) { return estoc::max(static_cast<int>(exponent) + rebias, 0); };
      const std::uint32_t fields =
          rebias >= 0 ? stored + twice(rebias) : field(stored & 0xff) | field(stored >> 16) << 16;
      return fields << T::Format::mantissa_bits;
    } else if constexpr (Format == CodeFormat::nvfp4) {
      return multiply(FloatCodes<T, e4m3>::exact(stored, 0), power_of_two(Floats::shortfall - shortfall));
    } else {
      return is_float ? multiply(stored, power_of_two(Floats::shortfall)) : stored;
    }
  }

  Integers integers_{false};
  std::uint32_t scales_ = 0;
  std::uint32_t zeros_ = 0;
};

/// A K tile's second half is widened while its first is multiplied, and its first while other warpgroups multiply.
template <class Shared>
class WideningMainloop {
  using Accs = typename Shared::Accs;
  using Acc = typename Shared::Acc;
  static constexpr int code_bits = Shared::config.code_bits;
  static constexpr int tile_m = Shared::Tiling::tile_m;
  static constexpr int tile_k = Shared::Tiling::tile_k;
  static constexpr int half_k = tile_k / 2;
  static_assert(tile_k <= coarse_group && Shared::config.swapped);

 public:
  using Reader = StageReader<Shared>;

  template <class Scheduler>
  ESTOC_DEVICE WideningMainloop(Reader& stages, const Scheduler& scheduler, const WorkTile& tile, Accs& /*acc*/)
      : stages_(stages), params_(scheduler.params(tile)), k_tiles_(tile.share.k_tiles) {}

  ESTOC_DEVICE void run(Accs& acc) const { params_.in_f16 ? run_in<DType::f16>(acc[0]) : run_in<DType::bf16>(acc[0]); }

  ESTOC_DEVICE void finish(Accs& /*acc*/) const {}

 private:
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
    int k_tile = k_tiles_.begin;
    ESTOC_NO_UNROLL
    do {
      const int stage = stages_.wait();
      const auto& tiles = reinterpret_cast<const Stage&>(stages_.shared.tiles[stage]);
      const auto codes = load_register_operand(tiles.a, stages_.warpgroup() * wgmma_rows);
      RegisterOperand<ElementType<Type>, half_k> halves[2];
      Widener widener;
      ESTOC_UNROLL
      for (int half = 0; half < 2; ++half) {
        ESTOC_UNROLL
        for (int step = 0; step < half_k / finest_group; ++step) {
          const int k = half * half_k + step * finest_group;
          if (k % scale_depth_of(Format) == 0) widener = group_at<Widener>(stage, k_tile, k);
          widen_step(halves[half].registers[step], codes.registers, k, widener);
        }
        auto b = tile_of<Acc::columns, half_k>(tiles.b, 0, half);
        start_product(acc, halves[half], MmaOperand<decltype(b)>(b), k_tile > k_tiles_.begin || half > 0);
      }
      // ptxas would keep the registers of a wgmma that is in flight round the loop for the whole kernel, once for each
      // format.
      finish_product(acc);
      for (auto& half : halves) pin(half);
      stages_.release(stage);
    } while (++k_tile < k_tiles_.end);
    if constexpr (Widener::shortfall > 0) {
      ESTOC_UNROLL
      for (float& value : acc.values) value *= 1 << Widener::shortfall;
    }
  }

  /// The group that holds index `k` of a K tile.
  template <class Widener>
  [[nodiscard]] ESTOC_DEVICE Widener group_at(int stage, int k_tile, int k) const {
    const WeightGroups& groups = params_.weight_groups;
    const int line = groups.group_of(k_tile * tile_k + k) - groups.group_of(k_tile * tile_k);
    const int row = stages_.warp * Acc::rows + Acc::row(lane_index(), 0);
    return {stages_.shared.a_scales[stage], line * tile_m + row, groups};
  }

  /// One wgmma's A, from index `k` on. Registers alternate between the lane's two rows, in both codes and weights.
  template <int Steps, class Widener>
  ESTOC_DEVICE static void widen_step(std::uint32_t (&weights)[4], const std::uint32_t (&codes)[Steps][4], int k,
                                      const Widener& widener) {
    constexpr int pairs_per_word = 16 / code_bits;
    ESTOC_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int pair = k / 8 + i / 2;  // Of the lane's, along its row.
      const int word = pair / pairs_per_word;
      weights[i] = widener.weights(codes[word / 2][word % 2 * 2 + i % 2], pair % pairs_per_word, i % 2);
    }
  }

  Reader& stages_;
  const HopperGemmParams& params_;
  KRange k_tiles_;
};

}  // namespace estoc::detail
