// Quantising a few 16-bit rows on their way into the pipeline's stages, so that an FP8 layer is one launch. Every CTA
// does this for itself, which for few rows costs less than a kernel before it would.
#pragma once

#include <estoc/kernel/common/fragment_io.hpp>
#include <estoc/kernel/gemm/hopper/config.hpp>

namespace estoc::detail {

/// One warp's part. The warps take K tiles in turns, which hides each one's loads behind the others' arithmetic. The
/// codes and scales are those of `quantize` in 1x128 blocks.
template <class Shared>
class QuantizingLoader {
  static constexpr int tile_k = Shared::Tiling::tile_k;
  static constexpr int warps = Shared::Roles::quantizers;
  static constexpr int per_lane = 16;  // Codes, which are one store.
  static constexpr int lanes_per_row = tile_k / per_lane;
  static constexpr int rows_per_pass = warp_threads / lanes_per_row;
  static constexpr int passes = Shared::Tiling::tile_n / rows_per_pass;
  static_assert(Shared::config.b == DType::e4m3 && tile_k == output_block && warps <= Shared::stages);

 public:
  ESTOC_DEVICE QuantizingLoader(const HopperGemmParams& params, Shared& shared, int warp)
      : params_(params), shared_(shared), pipeline_(shared.pipeline), turns_to_skip_(warp) {}

  ESTOC_DEVICE void load(const WorkTile& tile, int token_end) {
    rows_ = token_end - tile.corner.column;
    ESTOC_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      const int token = tile.corner.column + row_in(pass);
      sources_[pass] = row_in(pass) >= rows_ ? -1 : Shared::dense ? token : static_cast<int>(params_.token_rows[token]);
    }
    ESTOC_NO_UNROLL
    for (int k_tile = tile.share.k_tiles.begin; k_tile < tile.share.k_tiles.end; ++k_tile) {
      if (turns_to_skip_-- > 0) {
        pipeline_.skip();
      } else {
        turns_to_skip_ = warps - 1;
        fill_stage(tile.corner.batch, k_tile);
      }
    }
  }

 private:
  struct alignas(16) Eight {
    std::uint16_t bits[8];
  };

  ESTOC_DEVICE static int row_in(int pass) { return pass * rows_per_pass + lane_index() / lanes_per_row; }
  ESTOC_DEVICE static int column() { return lane_index() % lanes_per_row * per_lane; }

  ESTOC_DEVICE void fill_stage(int batch, int k_tile) {
    Eight wide[passes][2] = {};
    ESTOC_UNROLL
    for (int i = 0; i < 2 * passes; ++i) {
      const int k = k_tile * tile_k + column() + i % 2 * 8;
      if (sources_[i / 2] >= 0 && k < params_.depth) {
        wide[i / 2][i % 2] = *reinterpret_cast<const Eight*>(params_.tokens.at(batch, sources_[i / 2], k));
      }
    }
    const int stage = pipeline_.acquire();
    ESTOC_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      if (pass * rows_per_pass >= rows_) break;
      params_.in_f16 ? quantize<f16>(wide[pass], stage, row_in(pass)) : quantize<bf16>(wide[pass], stage, row_in(pass));
    }
    arch::fence_async_shared();  // wgmma reads the codes.
    __syncwarp();
    if (lane_index() == 0) arch::barrier_arrive(pipeline_.landing(stage));
  }

  template <class T>
  ESTOC_DEVICE void quantize(const Eight (&wide)[2], int stage, int row) const {
    float values[per_lane];
    float amax = output_amax_floor;
    ESTOC_UNROLL
    for (int i = 0; i < per_lane; ++i) {
      values[i] = static_cast<float>(T::from_bits(wide[i / 8].bits[i % 8]));
      amax = arch::max_or_nan(amax, fabsf(values[i]));
    }
    ESTOC_UNROLL
    for (int distance = 1; distance < lanes_per_row; distance *= 2) {
      amax = arch::max_or_nan(amax, __shfl_xor_sync(~0U, amax, distance));
    }
    constexpr auto largest = static_cast<float>(Limits<e4m3>::max());
    const float scale = amax / largest;
    const float reciprocal = 1 / scale;
    // One correction makes the product the correctly rounded quotient, wherever that is not lost below e4m3's range.
    const auto quotient = [&](int i) {
      const float ratio = values[i] * reciprocal;
      return fmaf(fmaf(-ratio, scale, values[i]), reciprocal, ratio);
    };
    const auto four = [&](int i) {
      return pack_pair<e4m3>(quotient(i), quotient(i + 1)) | pack_pair<e4m3>(quotient(i + 2), quotient(i + 3)) << 16;
    };
    reinterpret_cast<uint4&>(shared_.tiles[stage].b(row, column())) = {four(0), four(4), four(8), four(12)};
    if (column() == 0) shared_.b_scales[stage].values[row] = scale;
  }

  const HopperGemmParams& params_;
  Shared& shared_;
  typename Shared::Ring::Producer pipeline_;
  int turns_to_skip_;
  int rows_ = 0;              // Of the work tile, and any after it.
  int sources_[passes] = {};  // The rows of A that this lane loads, or -1.
};

}  // namespace estoc::detail
