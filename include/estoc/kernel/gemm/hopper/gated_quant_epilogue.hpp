// The epilogue of the outputs whose elements depend on other columns: gated ones, and FP8 with a scale for each 128
// columns of a row. A warp holds 256 columns as two halves, which may be the gate and the columns that it multiplies.
#pragma once

#include <estoc/kernel/common/epilogue.hpp>
#include <estoc/kernel/gemm/hopper/warp_output.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

/// Lives in shared memory, one for each warp. D's rows are contiguous, and whole aligned runs of 16 bytes.
class GatedQuantStaging {
 public:
  static constexpr int width = output_block;
  using Half = Accumulator<width>;

  /// No store is still pending when a warp exits.
  ESTOC_DEVICE void finish() const {}

  ESTOC_DEVICE void store(const EpilogueParams& epilogue, Half& half, Place place) {
    const Matrix& d = epilogue.d.matrix;
    if (is_fp8(d.type)) {
      const auto largest =
          d.type == DType::e4m3 ? static_cast<float>(Limits<e4m3>::max()) : static_cast<float>(Limits<e5m2>::max());
      divide_by_scales(half, place, largest, epilogue.d_scales);
      d.type == DType::e4m3 ? pack<e4m3>(half, narrow_) : pack<e5m2>(half, narrow_);
      write(narrow_, d, place);
    } else {
      d.type == DType::f16 ? pack<f16>(half, wide_) : pack<bf16>(half, wide_);
      write(wide_, d, place);
    }
  }

 private:
  /// Each row is spread over four neighbouring lanes, which hold two rows.
  ESTOC_DEVICE static void divide_by_scales(Half& half, Place place, float largest, const Matrix& scales) {
    const int lane = lane_index();
    if (place.corner.column + width > place.column_end) {
      ESTOC_UNROLL
      for (int i = 0; i < Half::count; ++i) {
        if (place.corner.column + Half::column(0, i) >= place.column_end) half.values[i] = 0;
      }
    }
    // For each of this lane's rows: its largest magnitude, and then the reciprocal of its scale.
    float rows[2] = {output_amax_floor, output_amax_floor};
    ESTOC_UNROLL
    for (int i = 0; i < Half::count; ++i) rows[i / 2 % 2] = max_or_nan(rows[i / 2 % 2], fabsf(half.values[i]));
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) {
      const float pair = max_or_nan(rows[i], __shfl_xor_sync(~0U, rows[i], 1));
      const float scale = max_or_nan(pair, __shfl_xor_sync(~0U, pair, 2)) / largest;
      const int row = place.corner.row + Half::row(lane, 2 * i);
      if (lane % 4 == 0 && row < place.row_end)
        scales.at<float>(place.corner.batch, row, place.corner.column / width) = scale;
      rows[i] = 1 / scale;
    }
    ESTOC_UNROLL
    for (int i = 0; i < Half::count; ++i) half.values[i] *= rows[i / 2 % 2];
  }

  template <class T, class Tile>
  ESTOC_DEVICE static void pack(const Half& half, Tile& pairs) {
    ESTOC_UNROLL
    for (int i = 0; i < Half::count; i += 2) {
      pairs(Half::row(lane_index(), i), Half::column(lane_index(), i) / 2) =
          static_cast<typename Tile::Element>(pack_pair<T>(half.values[i], half.values[i + 1]));
    }
  }

  /// Unlike TMA, this stops at a group's last row.
  template <class Tile>
  ESTOC_DEVICE static void write(const Tile& pairs, const Matrix& d, Place place) {
    using Element = std::conditional_t<sizeof(typename Tile::Element) == 2, std::uint8_t, std::uint16_t>;
    constexpr int lanes_per_row = Tile::row_bytes / sizeof(float4);
    const int column = lane_index() % lanes_per_row * (width / lanes_per_row);
    __syncwarp();
    ESTOC_UNROLL
    for (int top = 0; top < Half::rows; top += warp_threads / lanes_per_row) {
      const int row = top + lane_index() / lanes_per_row;
      if (!place.holds(row, column)) continue;
      reinterpret_cast<float4&>(
          d.at<Element>(place.corner.batch, place.corner.row + row, place.corner.column + column)) =
          reinterpret_cast<const float4&>(pairs(row, column / 2));
    }
    __syncwarp();
  }

  union {
    SharedTile<std::uint16_t, Half::rows, width / 2> narrow_;
    SharedTile<std::uint32_t, Half::rows, width / 2> wide_;
  };
};

/// One consumer warp's epilogue of one work tile, with the members of `ElementwiseEpilogue`. It needs both halves at
/// once, so it stores nothing early.
template <class Shared>
class GatedQuantEpilogue {
  using Acc = typename Shared::Acc;
  using Accs = typename Shared::Accs;
  using Half = GatedQuantStaging::Half;
  static constexpr int halves = Shared::config.halves();
  static constexpr int width = Half::columns;
  static_assert(halves * Acc::columns == 2 * width);

 public:
  struct Carry {};

  ESTOC_DEVICE GatedQuantEpilogue(const typename Shared::TileScheduler& scheduler, const WorkTile& tile, Shared& shared,
                                  int warp, Carry& /*carry*/)
      : params_(scheduler.params(tile)), staging_(shared.stores[warp]), place_(warp_place(scheduler, tile, warp)) {}

  ESTOC_DEVICE void store_previous_tile(const Accs& /*acc*/) const {}
  ESTOC_DEVICE void store_first_half(const Accs& /*acc*/) const {}

  ESTOC_DEVICE void finish(Accs& acc, const typename Shared::Functor& /*functor*/) const {
    using All = Chunks<Acc, halves>;
    const EpilogueParams& epilogue = params_.epilogue;
    const int half_offset = params_.half_offset;  // From the first half's columns to the second's.
    Place place = place_;
    if (place.corner.row >= place.row_end) return;
    if (!epilogue.plain) {
      const auto place_of = [&](int index) {
        return place.moved_by(index * All::width + (2 * index >= All::count ? half_offset - width : 0));
      };
      EpilogueOps<Acc, halves> ops;
      ops.load_terms(epilogue, place_of);
      ops.apply(epilogue, acc, place_of);
    }

    Half left = acc[0].template chunk<width>(0);
    const Half right = acc[halves - 1].template chunk<width>(2 - halves);
    const bool gated = is_gated(epilogue.activation);
    if (gated) {
      activate_gates(epilogue.activation, left.values, right.values);
      place.column_end = half_offset;
    }
    ESTOC_NO_UNROLL
    for (int half = 0; half < (gated ? 1 : 2) && place.corner.column < place.column_end; ++half) {
      staging_.store(epilogue, left, place);
      left = right;
      place = place.moved_by(width);
    }
  }

 private:
  const HopperGemmParams& params_;
  GatedQuantStaging& staging_;
  Place place_;
};

}  // namespace estoc::detail
