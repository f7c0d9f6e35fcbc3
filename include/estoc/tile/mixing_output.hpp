// The outputs whose elements depend on other columns: SwiGLU, and FP8 with a scale for each 128 columns of a row.
// A warp holds 256 columns as two halves. With SwiGLU those are a gate and the columns that it multiplies.
#pragma once

#include <estoc/tile/epilogue.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

/// Lives in shared memory, one for each warp. D's rows are contiguous, and whole aligned runs of 16 bytes.
class MixingOutput {
 public:
  static constexpr int width = output_block;

  /// The second half of `sums` belongs `half_offset` columns after the first, which belongs at `place`.
  template <class Sum, int Passes>
  ESTOC_DEVICE void store(const Epilogue& epilogue, Sum (&sums)[Passes], Place place, int half_offset) {
    using All = Chunks<Sum, Passes>;
    static_assert(Passes * Sum::columns == 2 * width);
    if (place.corner.row >= place.row_end) return;
    if (!epilogue.plain) {
      const auto place_of = [&](int index) {
        return place.moved_by(index * All::width + (2 * index >= All::count ? half_offset - width : 0));
      };
      Finisher<Sum, Passes> finisher;
      finisher.load_terms(epilogue, place_of);
      finisher.finish(epilogue, sums, place_of);
    }

    Half left = sums[0].template chunk<width>(0);
    const Half right = sums[Passes - 1].template chunk<width>(2 - Passes);
    const bool gated = epilogue.activation == Activation::swiglu;
    if (gated) {
      ESTOC_UNROLL
      for (int i = 0; i < Half::count; ++i)
        left.values[i] = activate(Activation::silu, left.values[i]) * right.values[i];
      place.column_end = half_offset;
    }
    ESTOC_NO_UNROLL
    for (int half = 0; half < (gated ? 1 : 2) && place.corner.column < place.column_end; ++half) {
      store_half(epilogue, left, place);
      left = right;
      place = place.moved_by(width);
    }
  }

 private:
  using Half = Accumulator<width>;

  ESTOC_DEVICE void store_half(const Epilogue& epilogue, Half& half, Place place) {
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

  /// Each row is spread over four neighbouring lanes, which hold two rows.
  ESTOC_DEVICE static void divide_by_scales(Half& half, Place place, float largest, const Matrix& scales) {
    const int lane = lane_index();
    if (place.corner.column + width > place.column_end) {
      ESTOC_UNROLL
      for (int i = 0; i < Half::count; ++i) {
        if (place.corner.column + Half::column(0, i) >= place.column_end) half.values[i] = 0;
      }
    }
    float factors[2] = {output_amax_floor, output_amax_floor};
    ESTOC_UNROLL
    for (int i = 0; i < Half::count; ++i) factors[i / 2 % 2] = max_or_nan(factors[i / 2 % 2], fabsf(half.values[i]));
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) {
      const float pair = max_or_nan(factors[i], __shfl_xor_sync(~0U, factors[i], 1));
      const float scale = max_or_nan(pair, __shfl_xor_sync(~0U, pair, 2)) / largest;
      const int row = place.corner.row + Half::row(lane, 2 * i);
      if (lane % 4 == 0 && row < place.row_end)
        scales.at<float>(place.corner.batch, row, place.corner.column / width) = scale;
      factors[i] = 1 / scale;
    }
    ESTOC_UNROLL
    for (int i = 0; i < Half::count; ++i) half.values[i] *= factors[i / 2 % 2];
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

}  // namespace estoc::detail
