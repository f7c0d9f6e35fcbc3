// The GEMM for sm_80 with narrow weights, as a checkpoint has them or prepacked. Codes are widened in registers,
// without their scales, so they are exact. Each group's product is then promoted with both operands' scales.
#pragma once

#include <estoc/detail/scaled_element.hpp>
#include <estoc/kernel/gemm/code_format.hpp>
#include <estoc/kernel/gemm/sm80/kernel.hpp>
#include <estoc/kernel/gemm/widen.hpp>

namespace estoc::detail {

/// One thread's pass over one tile's K, through a multistage pipeline that every thread both fills and drains.
template <class Shared>
class Sm80WideningMainloop {
  using T = typename Shared::ATile::Element;
  using Acc = typename Shared::Acc;
  static constexpr int bits = Shared::code_bits;
  static constexpr int count = Shared::accs;
  static constexpr int stages = Shared::config.stages;
  static constexpr int threads = Shared::config.threads();
  static constexpr int tile_m = Shared::config.tile_m;
  static constexpr int tile_n = Shared::config.tile_n;
  static constexpr int tile_k = widening_tile_k;
  using Integers = IntegerCodes<T, bits>;
  using Floats = FloatCodes<T, std::conditional_t<bits == 4, e2m1, e4m3>>;

 public:
  ESTOC_DEVICE Sm80WideningMainloop(const Sm80WideningParams& params, const GroupTile& tile, Shared& shared,
                                    Acc (&acc)[count])
      : params_(params),
        tile_(tile),
        shared_(shared),
        a_(params.a, tile.group, tile.row, tile.row_end, tile.first_k),
        b_(params.b, tile.group, tile.column * tile_n, params.columns, tile.first_k / (8 / bits)),
        acc_(acc) {}

  ESTOC_DEVICE void run() {
    ESTOC_UNROLL
    for (Acc& one : acc_) one.clear();
    // Each round loads one K tile, and multiplies the one that was loaded `stages - 1` rounds before.
    const int k_tiles = ceil_div(estoc::max(tile_.end_k - tile_.first_k, 0), tile_k);
    ESTOC_NO_UNROLL
    for (int k_tile = 1 - stages; k_tile < k_tiles; ++k_tile) {
      arch::copy_async_wait<stages - 2>();
      __syncthreads();
      if (k_tile + stages - 1 < k_tiles) load(stage_of(k_tile + stages - 1), first_k_of(k_tile + stages - 1));
      arch::copy_async_commit();
      if (k_tile >= 0) multiply(stage_of(k_tile), depth_from(first_k_of(k_tile)));
    }
  }

 private:
  using Stage = typename Shared::Stage;

  [[nodiscard]] ESTOC_DEVICE Stage& stage_of(int k_tile) const { return shared_.stages[k_tile % stages]; }
  [[nodiscard]] ESTOC_DEVICE int first_k_of(int k_tile) const { return tile_.first_k + k_tile * tile_k; }
  [[nodiscard]] ESTOC_DEVICE int depth_from(int k) const { return estoc::min(tile_.end_k - k, tile_k); }

  ESTOC_DEVICE void load(Stage& stage, int first_k) {
    const int depth = depth_from(first_k);
    if (depth == tile_k) {
      a_.template load_share<1>(stage.a, 0, true);
      b_.template load_share<1>(stage.codes, 0, true);
    } else {
      a_.load_part(stage.a, 0, depth);
      b_.load_part(stage.codes, 0, round_up(ceil_div(depth * bits, 8), params_.shuffled ? 16 : 1));
    }
    a_.next_k_tile();
    b_.next_k_tile();
    ESTOC_NO_UNROLL
    for (int k = 0; k < depth; k += params_.scale_depth)
      load_group(stage, k / finest_group, (first_k + k) / finest_group);
  }

  /// A thread for each of the tile's rows, and one for each of its columns.
  ESTOC_DEVICE void load_group(Stage& stage, int slot, int step) const {
    const auto offset_in = [&](const ScaleSource& source, int index) {
      return tile_.group * source.batch_stride + source.mn.offset(estoc::min(index, source.last_index)) +
             source.k.offset(step);
    };
    const auto thread = static_cast<int>(threadIdx.x);
    float& scale = stage.scales[slot].values[estoc::min(thread, tile_m + tile_n - 1)];
    if (thread < tile_m) {
      scale = first_scale(params_.a_scales, tile_.group, tile_.row + thread)[params_.a_scales.k.offset(step)];
    } else if (thread < tile_m + tile_n) {
      const int column = tile_.column * tile_n + thread - tile_m;
      const ScaleSource& source = params_.b_scales;
      scale = source.data == nullptr ? 1 : load_scale(source.data, params_.scale_type, offset_in(source, column));
      const Matrix zeros{const_cast<float*>(params_.zeros.data), params_.zero_type};
      stage.zeros[slot][thread - tile_m] =
          T(zeros.present() ? load_number<float>(zeros, offset_in(params_.zeros, column)) : 0);
    }
  }

  ESTOC_DEVICE void multiply(const Stage& stage, int depth) {
    ESTOC_NO_UNROLL
    for (int first_k = 0; first_k < depth; first_k += params_.scale_depth) {
      const int slot = first_k / finest_group;
      Acc block_acc[count] = {};
      ESTOC_NO_UNROLL
      for (int k = first_k; k < estoc::min(first_k + params_.scale_depth, depth); k += mma_depth) {
        const FragmentB<T, Acc::columns> b = weights(stage, slot, k);
        ESTOC_UNROLL
        for (int i = 0; i < count; ++i) {
          if (has_rows(i)) add_product(block_acc[i], load_fragment_a(stage.a, i * Acc::rows, k), b);
        }
      }
      const auto& scales = stage.scales[slot];
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i) {
        ThreadScales<Acc>(scales, i * Acc::rows, scales, tile_m + Shared::warp_column()).promote(acc_[i], block_acc[i]);
      }
    }
  }

  [[nodiscard]] ESTOC_DEVICE bool has_rows(int acc) const { return tile_.row + acc * Acc::rows < tile_.row_end; }

  /// The warp's columns of B, 16 deep from index `k` of a K tile, less their zero points.
  [[nodiscard]] ESTOC_DEVICE FragmentB<T, Acc::columns> weights(const Stage& stage, int slot, int k) const {
    const DType type = params_.code_type;
    const Integers codes(is_signed_integer(type));
    FragmentB<T, Acc::columns> b;
    ESTOC_UNROLL
    for (int i = 0; i < Acc::columns / 8; ++i) {
      const int column = Shared::warp_column() + 8 * i + lane_index() / 4;
      const std::uint32_t word = two_pairs(stage, column, k);
      const std::uint32_t zeros = Pairs<T>::twice(stage.zeros[slot][column].bits);
      const auto integers = [&](int pair) {
        return Pairs<T>::subtract(Pairs<T>::subtract(codes.biased(word, pair), codes.bias()), zeros);
      };
      const bool floating = type == DType::e2m1 || type == DType::e4m3;
      ESTOC_UNROLL
      for (int pair = 0; pair < 2; ++pair)
        b.pairs[i / 2][i % 2 * 2 + pair] = floating ? Floats::exact(word, pair) | nan_of(word, pair) : integers(pair);
    }
    return b;
  }

  /// Bits that make a NaN of what e4m3's would become. Only its magnitude carries into the top of its byte.
  ESTOC_DEVICE static std::uint32_t nan_of(std::uint32_t word, int pair) {
    return bits == 4 ? 0 : (((word >> 8 * pair & 0x007f007f) + 0x00010001) & 0x00800080) * 0xff;
  }

  /// A word whose pairs 0 and 1 are this lane's, of the 16 codes from `k` on.
  [[nodiscard]] ESTOC_DEVICE std::uint32_t two_pairs(const Stage& stage, int column, int k) const {
    const int lane = lane_index() % 4;
    const int byte = k * bits / 8;
    const auto read = [&]<class Word>(Word, int at) -> std::uint32_t {
      return reinterpret_cast<const Word&>(stage.codes(column, at));
    };
    if (bits == 4 && params_.for_fp8) {
      // A pair is half of a four, whose codes lie in neighbouring bytes.
      const auto pair = [&](int word) {
        return __byte_perm(read(std::uint16_t{}, byte / 16 * 16 + 4 * word + lane % 2 * 2) >> k % 32 / 4, 0, 0x4140) &
               0x000f000f;
      };
      const std::uint32_t codes = pair(lane / 2) | pair(lane / 2 + 2) << 4;
      return (codes >> 1 & 0x00770077) ^ (codes & 0x00110011) * 15;  // Unfolded.
    }
    if (params_.shuffled) return read(std::uint32_t{}, byte / 16 * 16 + 4 * lane) >> byte % 16;
    if constexpr (bits == 8) {
      return __byte_perm(read(std::uint16_t{}, byte + 2 * lane), read(std::uint16_t{}, byte + 8 + 2 * lane), 0x5140);
    } else {
      // The product copies a byte's high code to the start of the upper half.
      const auto spread = [&](int at) { return read(std::uint8_t{}, at) * 0x1001 & 0x000f000f; };
      return spread(byte + lane) | spread(byte + 4 + lane) << 4;
    }
  }

  const Sm80WideningParams& params_;
  const GroupTile& tile_;
  Shared& shared_;
  Sm80Loader<typename Shared::ATile, arch::Major::k, threads> a_;
  Sm80Loader<typename Shared::CodeTile, arch::Major::k, threads> b_;
  Acc (&acc_)[count];
};

struct WideningShape {
  static constexpr Sm80GemmConfig config = widening_config;
};

template <DType Activations, int CodeBits>
struct Sm80WideningShared : Sm80Warps<WideningShape> {
  using Params = Sm80WideningParams;
  using Mainloop = Sm80WideningMainloop<Sm80WideningShared>;
  static constexpr int code_bits = CodeBits;
  static constexpr int slots = widening_tile_k / finest_group;
  using ATile = SharedTile<ElementType<Activations>, config.tile_m, widening_tile_k>;
  using CodeTile = SharedTile<std::uint8_t, config.tile_n, widening_tile_k * CodeBits / 8>;

  struct Stage {
    ATile a;
    CodeTile codes;
    StagedScales<config.tile_m + config.tile_n, 1> scales[slots];  // Of the rows, and then of the columns.
    ElementType<Activations> zeros[slots][config.tile_n];
  } stages[config.stages];
};

}  // namespace estoc::detail
