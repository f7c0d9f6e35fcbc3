// Quantising from registers. A thread holds a patch of up to 8x8 values, and a block of threads finds the largest
// magnitude in each cell of its tile. Where a cell is a whole scale block, x is read once.
#pragma once

#include <estoc/numeric/fast_divisor.hpp>

#include "ops/quantize/cuda/vectors.hpp"
#include "ops/quantize/reference/definition.hpp"

namespace estoc::detail {

/// A scale block of several cells takes two passes, between which its scale holds its largest magnitude.
enum class Pass : std::uint8_t { only, measure, apply };

struct QuantizePlan {
  int cell_rows = 1;     // 1, or a power of two from 8 to 128.
  int cell_columns = 1;  // Likewise.
  Pass pass = Pass::only;
  bool writes_down = false;  // Each column of the output is contiguous.
  bool aligned = false;      // RowVector codes that way are one vector.
  FastDivisor<std::uint64_t> block_rows;
  FastDivisor<std::uint64_t> block_columns;
};

using Single = PatchShape<1>;
using Wide = PatchShape<4, true>;
/// It can serve cells that are tall, and an output that is transposed.
using Square = PatchShape<vector_width>;
using Ragged = PatchShape<vector_width, false, true>;

/// For such a scale, one correction makes the product by its reciprocal the correctly rounded quotient, with the same
/// sign at zero.
ESTOC_DEVICE bool is_ordinary(float scale) { return scale > 0x1p-60F && scale < 0x1p60F; }

ESTOC_DEVICE float divided(float value, float scale, float reciprocal, bool only_multiplies) {
  const float ratio = value * reciprocal;
  return fmaf(-fmaf(ratio, scale, -value), only_multiplies ? 0 : reciprocal, ratio);
}

/// Of `value_at(0)` to `value_at(7)`.
template <class Narrow, class ValueAt>
ESTOC_DEVICE std::uint64_t codes_of(ValueAt value_at) {
  const auto two = [&](int i) { return pack_pair<Narrow>(value_at(i), value_at(i + 1)); };
  return std::uint64_t{two(4) | two(6) << 16} << 32 | (two(0) | two(2) << 16);
}

ESTOC_DEVICE std::uint8_t code_by_definition(const QuantizeProblem& problem, float value, float scale) {
  return problem.out.values.type == DType::e4m3 ? quantize_element<e4m3>(problem, value, scale).bits
                                                : quantize_element<e5m2>(problem, value, scale).bits;
}

struct ColumnMaxima {
  float of_thread[vector_width][patch_threads];
};

template <class Shape>
class PatchQuantizer {
  static constexpr int lines = Shape::lines;

 public:
  ESTOC_DEVICE PatchQuantizer(const QuantizeProblem& problem, const QuantizePlan& plan, const Patch& patch)
      : problem_(problem), plan_(plan), patch_(patch) {}

  template <class Word>
  ESTOC_DEVICE void run() {
    load_patch<Word, Shape>(values_, problem_, patch_);
    if constexpr (Shape::rows > 1) {
      if (plan_.cell_rows == 1) return run_with<vector_width, false>();
      if (plan_.cell_columns == 1) return run_with<vector_width, true>();
    }
    run_with<1, false>();
  }

 private:
  /// The patch has one scale, or one for each line or, if `ByColumn`, one for each column.
  template <int Scales, bool ByColumn>
  ESTOC_DEVICE void run_with() {
    const auto for_each_value = [&](int own, auto visit) {
      ESTOC_UNROLL
      for (int i = 0; i < lines * vector_width; ++i) {
        if (scale_number<Scales, ByColumn>(i) == own) visit(values_[i / vector_width][i % vector_width]);
      }
    };
    float amax[Scales] = {};
    if (plan_.pass != Pass::apply) {
      ESTOC_UNROLL
      for (int own = 0; own < Scales; ++own)
        for_each_value(own, [&](float value) { amax[own] = max_or_nan(amax[own], fabsf(value)); });
      widen_to_cells(amax);
    }

    float scales[Scales];
    bool ordinary = true;
    ESTOC_UNROLL
    for (int own = 0; own < Scales; ++own) {
      const int down = ByColumn ? 0 : own;
      const int across = ByColumn ? own : 0;
      const float scale = scales[own] =
          down < patch_.lines && across < patch_.columns ? exchange_scale(down, across, amax[own]) : 1;
      ordinary = ordinary && is_ordinary(scale);
      const float reciprocal = 1 / scale;
      for_each_value(own, [&](float& value) { value = divided(value, scale, reciprocal, problem_.reciprocal); });
    }
    if (plan_.pass == Pass::measure) return;
    if (!ordinary) return write_by_definition<Scales, ByColumn>(scales);
    problem_.out.values.type == DType::e4m3 ? write<e4m3>() : write<e5m2>();
  }

  template <int Scales, bool ByColumn>
  ESTOC_DEVICE static int scale_number(int value) {
    return Scales == 1 ? 0 : ByColumn ? value % vector_width : value / vector_width;
  }

  template <int Scales>
  ESTOC_DEVICE void widen_to_cells(float (&amax)[Scales]) const {
    ESTOC_UNROLL
    for (int distance = 1; distance < Shape::lanes; distance *= 2) {
      if (distance * vector_width >= plan_.cell_columns) break;
      ESTOC_UNROLL
      for (float& each : amax) each = max_or_nan(each, __shfl_xor_sync(~0U, each, distance));
    }
    if (Shape::rows == 1 || plan_.cell_rows == 1) return;
    auto& maxima = arch::shared_memory<ColumnMaxima>().of_thread;
    __syncthreads();  // The last tile's have been read.
    ESTOC_UNROLL
    for (int own = 0; own < Scales; ++own) maxima[own][threadIdx.x] = amax[own];
    __syncthreads();
    for (unsigned other = 1; other < static_cast<unsigned>(plan_.cell_rows / vector_width); ++other) {
      ESTOC_UNROLL
      for (int own = 0; own < Scales; ++own)
        amax[own] = max_or_nan(amax[own], maxima[own][threadIdx.x ^ other * Shape::lanes]);
    }
  }

  /// Returns the scale at this place in the patch. The thread that holds a cell's corner also records it.
  ESTOC_DEVICE float exchange_scale(int down, int across, float amax) const {
    const ScaledMatrix& out = problem_.out;
    const std::int64_t row = patch_.row + down;
    const std::int64_t column = patch_.column + across;
    const bool at_corner = ((row & (plan_.cell_rows - 1)) | (column & (plan_.cell_columns - 1))) == 0;
    if (plan_.pass == Pass::only) {
      const float scale = scale_of(problem_, amax);
      if (at_corner)
        store_scale(out.scales, patch_.batch, row >> (__ffs(plan_.cell_rows) - 1),
                    column >> (__ffs(plan_.cell_columns) - 1), scale);
      return scale;
    }
    auto& held =
        out.scales.at<unsigned>(patch_.batch, static_cast<std::int64_t>(plan_.block_rows.divide(row + out.rows.origin)),
                                static_cast<std::int64_t>(plan_.block_columns.divide(column + out.columns.origin)));
    if (plan_.pass == Pass::apply) return __uint_as_float(held);
    // Magnitudes order as their bits do, with NaN above them all.
    if (at_corner) atomicMax(&held, __float_as_uint(amax));
    return 1;
  }

  template <class Narrow>
  ESTOC_DEVICE void write() const {
    const Matrix& out = problem_.out.values;
    auto* const corner = &out.at<std::uint8_t>(patch_.batch, patch_.row, patch_.column);
    if (Shape::rows > 1 && plan_.writes_down) {
      ESTOC_UNROLL
      for (int column = 0; column < vector_width; ++column) {
        write_line(corner + column * out.column_stride, 1, column < patch_.columns ? patch_.lines : 0,
                   codes_of<Narrow>([&](int i) { return values_[i % lines][column]; }));
      }
    } else {
      ESTOC_UNROLL
      for (int line = 0; line < lines; ++line) {
        write_line(corner + line * Shape::line_stride(out), out.column_stride, line < patch_.lines ? patch_.columns : 0,
                   codes_of<Narrow>([&](int i) { return values_[line][i]; }));
      }
    }
  }

  ESTOC_DEVICE void write_line(std::uint8_t* first, std::int64_t stride, int count, std::uint64_t codes) const {
    if (plan_.aligned && count == vector_width) {
      *reinterpret_cast<std::uint64_t*>(first) = codes;
      return;
    }
    ESTOC_NO_UNROLL
    for (int i = 0; i < count; ++i, codes >>= 8) first[i * stride] = static_cast<std::uint8_t>(codes);
  }

  /// For scales that are huge, tiny or not numbers.
  template <int Scales, bool ByColumn>
  ESTOC_DEVICE void write_by_definition(const float (&scales)[Scales]) const {
    ESTOC_NO_UNROLL
    for (int i = 0; i < patch_.lines * vector_width; ++i) {
      if (i % vector_width >= patch_.columns) continue;
      float scale = scales[0];
      ESTOC_UNROLL
      for (int own = 1; own < Scales; ++own) scale = own == scale_number<Scales, ByColumn>(i) ? scales[own] : scale;
      const std::int64_t row = patch_.row + (Shape::spread ? 0 : i / vector_width);
      const std::int64_t column = patch_.column + i / vector_width * Shape::line_columns + i % vector_width;
      const float value = value_to_quantize(problem_, patch_.batch, row, column);
      problem_.out.values.at<std::uint8_t>(patch_.batch, row, column) = code_by_definition(problem_, value, scale);
    }
  }

  const QuantizeProblem& problem_;
  const QuantizePlan& plan_;
  const Patch& patch_;
  float values_[lines][vector_width];
};

/// As many CTAs share an SM as leave each thread the registers to issue all its loads at once.
template <class Word, class Shape>
inline constexpr int usual_ctas_per_sm = Shape::rows > 1     ? 2
                                         : Shape::lines == 1 ? 5
                                         : sizeof(Word) == 2 ? 4
                                                             : 3;

template <class Word, class Shape, int CtasPerSm>
__global__ void __launch_bounds__(patch_threads, CtasPerSm)
    quantize_patches(const __grid_constant__ QuantizeProblem problem, const __grid_constant__ QuantizePlan plan) {
  for_each_patch<Shape>({problem.columns, problem.rows, problem.batches}, problem.grouping,
                        [&](const Patch& patch) { PatchQuantizer<Shape>(problem, plan, patch).template run<Word>(); });
}

}  // namespace estoc::detail
