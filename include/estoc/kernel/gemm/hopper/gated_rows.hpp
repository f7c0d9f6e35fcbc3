// A gated activation with swap-AB, where the gate and what it multiplies are rows of the tile, which different lanes or
// warps hold. Two warps, half a tile apart, pool their values in shared memory, and share the results out.
#pragma once

#include <estoc/kernel/common/epilogue.hpp>

namespace estoc::detail {

/// Lives in shared memory. D's rows, which are the tile's columns, are contiguous and start on 16 bytes, and their
/// length is a multiple of 16.
template <class Acc, int Warps>
class GatedRows {
  using All = Chunks<Acc, 1>;
  using Chunk = typename All::Chunk;
  static constexpr int pairs = Warps / 2;
  static constexpr int per_lane = 4;  // Neighbouring results, which are one store.
  static constexpr int lanes_per_token = Acc::rows / per_lane;
  static constexpr int tokens_per_pass = warp_threads / lanes_per_token;
  static constexpr int first_barrier = 8;  // Past those of `KSlice`.

 public:
  /// `tile` is the place of the CTA's whole tile, and `features` the width of D.
  ESTOC_DEVICE void store(const EpilogueParams& epilogue, const Acc (&acc)[1], Place tile, int features, int warp) {
    const int pair = warp % pairs;
    const int quad = lane_index() % lanes_per_token;
    // Interleaved, a warp's 16 rows make 8 results, and half of the lanes take each warp's.
    const int own_warp = pair + quad / 2 * pairs;
    const float* const first =
        epilogue.interleaved ? values_[own_warp][0] + quad % 2 * 2 * per_lane : values_[pair][0] + quad * per_lane;
    const float* const second = epilogue.interleaved ? first + per_lane : values_[pair + pairs][0] + quad * per_lane;
    const int feature = epilogue.interleaved ? (tile.corner.row + own_warp * Acc::rows) / 2 + quad % 2 * per_lane
                                             : tile.corner.row + pair * Acc::rows + quad * per_lane;
    const int own_token = warp / pairs * tokens_per_pass + lane_index() / lanes_per_token;
    const auto meet = [&] { arch::named_barrier_sync(first_barrier + pair, 2 * warp_threads); };

    const auto store_chunk = [&](int index, const Chunk& chunk) {
      meet();  // The other warp has read the previous chunk.
      ESTOC_UNROLL
      for (int i = 0; i < Chunk::count; ++i) {
        values_[warp][Chunk::column(lane_index(), i)][Chunk::row(lane_index(), i)] = chunk.values[i];
      }
      meet();
      Results results;
      ESTOC_UNROLL
      for (int pass = 0; pass < passes; ++pass) {
        const int offset = (own_token + 2 * pass * tokens_per_pass) * pitch;
        results.take(pass, reinterpret_cast<const float4&>(first[offset]),
                     reinterpret_cast<const float4&>(second[offset]), epilogue.interleaved);
      }
      activate_gates(epilogue.activation, results.gates, results.ups);
      ESTOC_UNROLL
      for (int pass = 0; pass < passes; ++pass) {
        const int token = tile.corner.column + index * All::width + own_token + 2 * pass * tokens_per_pass;
        if (token < tile.column_end && feature < features) {
          write(results.gates + pass * per_lane, epilogue.d.matrix, tile.corner.batch, feature, token);
        }
      }
    };
    All::for_each(acc, store_chunk, estoc::min(tile.column_end - tile.corner.column, Acc::columns));
  }

 private:
  static constexpr int passes = All::width / (2 * tokens_per_pass);
  static constexpr int pitch = Acc::rows + 4;  // At which a warp's writes fall in different banks.

  /// One lane's, of a chunk.
  struct Results {
    float gates[passes * per_lane];
    float ups[passes * per_lane];

    ESTOC_DEVICE void take(int pass, float4 first, float4 second, bool interleaved) {
      const float both[] = {first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w};
      ESTOC_UNROLL
      for (int i = 0; i < per_lane; ++i) {
        gates[pass * per_lane + i] = interleaved ? both[2 * i] : both[i];
        ups[pass * per_lane + i] = interleaved ? both[2 * i + 1] : both[per_lane + i];
      }
    }
  };

  ESTOC_DEVICE static void write(const float* four, const Matrix& d, int batch, int feature, int token) {
    if (d.type == DType::f32) {
      reinterpret_cast<float4&>(d.at<float>(batch, feature, token)) = {four[0], four[1], four[2], four[3]};
      return;
    }
    const auto pair = [&](int i) {
      return d.type == DType::f16 ? pack_pair<f16>(four[i], four[i + 1]) : pack_pair<bf16>(four[i], four[i + 1]);
    };
    reinterpret_cast<uint2&>(d.at<std::uint16_t>(batch, feature, token)) = {pair(0), pair(2)};
  }

  alignas(16) float values_[Warps][All::width][pitch];
};

}  // namespace estoc::detail
