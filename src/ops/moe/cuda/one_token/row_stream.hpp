// A warp's dot products of 16 rows of weights with one vector. The weights go from memory straight to registers.
//
// Four lanes share two rows, and each loads its own 16 bytes of both. mma.sync would add the four lanes' products up,
// though they may have different scales. So each lane's part of the vector is put in columns of B that are zero for the
// other three, and those are the columns of the result that the same lane holds.
#pragma once

#include <estoc/arch/arch.hpp>
#include <estoc/detail/accumulator_value.hpp>
#include <estoc/kernel/gemm/widen.hpp>
#include <estoc/tile/warp.hpp>

#include "ops/moe/cuda/one_token/params.hpp"

namespace estoc::detail {

/// Two e4m3 codes, in the low bytes, as two f16.
ESTOC_DEVICE std::uint32_t widen_e4m3_pair(std::uint32_t codes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  return arch::e4m3_pair_to_f16_pair(static_cast<std::uint16_t>(codes));
#else
  const std::uint32_t apart = __byte_perm(codes, 0, 0x4140);
  // Only a NaN's magnitude carries into the top of its byte.
  return FloatCodes<f16, e4m3>::exact(apart, 0) | (((apart & 0x007f007f) + 0x00010001) & 0x00800080) * 0xff;
#endif
}

/// `T` is the token's type. Codes are multiplied as f16, which they become in the fewest instructions.
template <class T, TokenWeights Weights>
class RowStream {
  static constexpr bool wide = Weights == TokenWeights::wide;
  static constexpr bool integers = Weights == TokenWeights::int4;
  static constexpr int bits = wide ? 16 : Weights == TokenWeights::e4m3 ? 8 : 4;
  static constexpr int pairs_per_word = 16 / bits;
  static constexpr int piece_depth = 128 / bits;  // Of a lane's 16 bytes.
  static constexpr int step_depth = 4 * piece_depth;
  static constexpr int groups = Weights == TokenWeights::nvfp4 ? 2 : 1;  // In a piece.
  static constexpr int round_steps = 4;                                  // As many as fit in the registers.
  using Scale = std::conditional_t<bits == 8, float,
                                   std::conditional_t<integers, T, std::conditional_t<groups == 2, e4m3, e8m0>>>;
  using ScaleBits =
      std::conditional_t<bits == 8, std::uint32_t, std::conditional_t<integers, std::uint16_t, std::uint8_t>>;

 public:
  using Operand = std::conditional_t<wide, T, f16>;
  /// e2m1 keeps its own exponent's bias, so the sums must be multiplied by this.
  static constexpr float shortfall = bits == 4 && !integers ? 1 << FloatCodes<f16, e2m1>::shortfall : 1;

  /// Issues the first loads of one part of K. `rows` are this lane's two.
  ESTOC_DEVICE void start(const TokenParams& params, int expert, const int (&rows)[2], int part) {
    const ScaledMatrix& weight = params.weight;
    k_ = part * params.steps_per_part * step_depth;
    end_ = expert < 0 ? 0 : estoc::min(k_ + params.steps_per_part * step_depth, params.depth);
    const std::int64_t batch = estoc::max(expert, 0);
    ESTOC_UNROLL
    for (int row = 0; row < 2; ++row) {
      codes_[row] = static_cast<const uint4*>(weight.values.data) +
                    static_cast<std::int64_t>(weight.values.offset(batch, rows[row], 0) + k_) / piece_depth +
                    lane_index() % 4;
      const auto block = bits == 8 ? params.block_rows.divide(static_cast<std::uint32_t>(rows[row]))
                                   : static_cast<std::uint32_t>(rows[row]);
      if constexpr (!wide) scales_[row] = &weight.scales.at<ScaleBits>(batch, block, 0);
      if (integers && weight.zeros.present()) zeros_[row] = &weight.zeros.at<std::uint8_t>(batch, block, 0);
    }
    // A lane that is past K in a step multiplies what it held before by zeros.
    ESTOC_UNROLL
    for (Piece& piece : pieces_) piece = {};
    load_round(params);
  }

  /// Gives every lane its two rows' sums. `vector` has a scale for each 128, and zeros from K to the end of those.
  ESTOC_DEVICE void run(const TokenParams& params, const Operand* vector, const float* vector_scales,
                        float (&sums)[2]) {
    sums[0] = sums[1] = 0;
    uint4 b[groups] = {};  // Lanes that give another's column never load theirs.
    for (;;) {
      prefetch_next_round();
      ESTOC_UNROLL
      for (int i = 0; i < round_steps; ++i) {
        const int k = k_ + i * step_depth;
        if (k >= end_) break;
        multiply(params, pieces_[i], b, reinterpret_cast<const uint4*>(vector + k + own_k()),
                 vector_scales[static_cast<unsigned>(k) / output_block], sums);
      }
      k_ += round_steps * step_depth;
      if (k_ >= end_) break;
      ESTOC_UNROLL
      for (const uint4*& codes : codes_) codes += round_steps * 4;
      load_round(params);
    }
    ESTOC_UNROLL
    for (float& sum : sums) {
      sum += __shfl_xor_sync(~0U, sum, 1);
      sum += __shfl_xor_sync(~0U, sum, 2);
    }
  }

 private:
  /// One lane's, of one step. Nothing is converted until it is used, so that no load is waited for before then.
  struct Piece {
    uint4 codes[2];
    std::uint32_t scales[2][groups];
    std::uint32_t zeros[2];
  };

  ESTOC_DEVICE static int own_k() { return lane_index() % 4 * piece_depth; }

  /// All of a round's loads are issued together. Refilling each piece as soon as it was used would gain nothing, since
  /// a warp cannot wait for one of its loads without waiting for later ones too.
  ESTOC_DEVICE void load_round(const TokenParams& params) {
    const auto scale_stride = static_cast<int>(params.weight.scales.column_stride);
    const auto zero_stride = static_cast<int>(params.weight.zeros.column_stride);
    ESTOC_UNROLL
    for (int i = 0; i < round_steps; ++i) {
      const int k = k_ + own_k() + i * step_depth;
      if (k >= end_) continue;
      const int group = k >> params.group_shift;
      ESTOC_UNROLL
      for (int row = 0; row < 2; ++row) {
        pieces_[i].codes[row] = __ldcs(codes_[row] + 4 * i);
        ESTOC_UNROLL
        for (int j = 0; j < (wide ? 0 : groups); ++j)
          pieces_[i].scales[row][j] = scales_[row][(group + j) * scale_stride];
        if (integers && zeros_[row] != nullptr) pieces_[i].zeros[row] = zeros_[row][group * zero_stride];
      }
    }
  }

  /// Each lane asks for one line of one of its rows.
  ESTOC_DEVICE void prefetch_next_round() const {
    const int step = round_steps + lane_index() % 2 * 2;
    if (k_ + step * step_depth < end_) arch::prefetch_to_l2((lane_index() % 4 < 2 ? codes_[0] : codes_[1]) + 4 * step);
  }

  /// The pair of weights that meets word `word` of the vector's 16 bytes number `part`.
  [[nodiscard]] ESTOC_DEVICE static std::uint32_t weights(const TokenParams& params, const Piece& piece, int row,
                                                          int part, int word) {
    const auto word_at = [&four = piece.codes[row]](int i) {
      return i == 0 ? four.x : i == 1 ? four.y : i == 2 ? four.z : four.w;
    };
    if constexpr (wide) {
      return word_at(word);
    } else if constexpr (bits == 8) {
      return widen_e4m3_pair(word_at(2 * part + word / 2) >> word % 2 * 16);
    } else if constexpr (integers) {
      // Signed codes have no zero points, and the bias of unsigned ones has no bit in common with theirs.
      const IntegerCodes<f16, 4> codes(params.weight.values.type == DType::s4);
      return Pairs<f16>::subtract(codes.biased(word_at(word), part),
                                  codes.bias() | Pairs<f16>::twice(piece.zeros[row]));
    } else {
      // Four codes at once become the high bytes of their f16, which serve two pairs.
      const std::uint32_t packed = word_at(word);
      const std::uint32_t magnitudes = part % 2 == 0 ? packed << 1 : packed >> 3;
      const std::uint32_t signs = part % 2 == 0 ? packed << 4 : packed;
      return __byte_perm((magnitudes & 0x0e0e0e0e) | (signs & 0x80808080), 0, part < 2 ? 0x2404 : 0x3414);
    }
  }

  ESTOC_DEVICE static void multiply(const TokenParams& params, const Piece& piece, uint4 (&b)[groups],
                                    const uint4* vector, float vector_scale, float (&sums)[2]) {
    float products[2 * 2] = {};  // [row][group]
    ESTOC_UNROLL
    for (int part = 0; part < pairs_per_word; ++part) {
      const int group = part * groups / pairs_per_word;
      if (lane_index() / 4 == lane_index() % 4 * 2 + group) b[group] = vector[part];
      const auto a = [&](int row, int word) { return weights(params, piece, row, part, word); };
      arch::mma<Operand, Operand>(products, {a(0, 0), a(1, 0), a(0, 1), a(1, 1)}, {b[group].x, b[group].y});
      arch::mma<Operand, Operand>(products, {a(0, 2), a(1, 2), a(0, 3), a(1, 3)}, {b[group].z, b[group].w});
    }
    ESTOC_UNROLL
    for (int i = 0; i < 2 * groups; ++i) {
      const int row = i / groups;
      float scale = vector_scale;
      if constexpr (!wide)
        scale *= static_cast<float>(bit_cast<Scale>(static_cast<ScaleBits>(piece.scales[row][i % groups])));
      sums[row] = fmaf(scale, products[2 * row + i % groups], sums[row]);
    }
  }

  Piece pieces_[round_steps];
  const uint4* codes_[2];  // This lane's, in the round's first step.
  const ScaleBits* scales_[2] = {};
  const std::uint8_t* zeros_[2] = {};
  int k_;  // Where the round starts.
  int end_;
};

}  // namespace estoc::detail
