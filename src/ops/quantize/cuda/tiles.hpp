// The quantiser for training, whose blocks are the rows, the columns or the whole of a tile of 128x128. It reads x once
// for one output or two. Each scale is worked out by one thread, and a transposed output goes through shared memory, so
// that it is written in whole lines.
#pragma once

#include "ops/quantize/cuda/kernel.hpp"

namespace estoc::detail {

struct TileQuantizations {
  QuantizeProblem problems[2];
  QuantizePlan plans[2];
  int count;
};

template <class Word>
class TileQuantizer {
  static constexpr int side = widest_cell, lanes = side / vector_width, warps = patch_threads / warp_threads;

 public:
  struct Shared {
    /// By rows and by columns: a share of each from every thread across it. The padding spreads them over the banks.
    float maxima[2][lanes][side + 4];
    std::uint32_t of_warps[warps];
    alignas(16) float scales[2][side];
    alignas(16) float reciprocals[2][side];
    std::uint64_t transposed[side][lanes];
  };

  ESTOC_DEVICE TileQuantizer(const TileQuantizations& all, const Patch& patch) : all_(all), patch_(patch) {}

  ESTOC_DEVICE void run() {
    load_patch<Word, Square>(values_, all_.problems[0], patch_);
    measure();
    __syncthreads();
    if (const auto output = static_cast<int>(threadIdx.x / side); output < all_.count) find_scale(output);
    __syncthreads();
    ESTOC_NO_UNROLL
    for (int output = 0; output < all_.count; ++output) write(output);
  }

 private:
  ESTOC_DEVICE void measure() {
    float whole = 0;
    ESTOC_UNROLL
    for (int line = 0; line < vector_width; ++line) {
      float of_row = 0, of_column = 0;
      ESTOC_UNROLL
      for (int i = 0; i < vector_width; ++i) {
        of_row = max_or_nan(of_row, fabsf(values_[line][i]));
        of_column = max_or_nan(of_column, fabsf(values_[i][line]));
      }
      shared_.maxima[0][across_][down_ * vector_width + line] = of_row;
      shared_.maxima[1][down_][across_ * vector_width + line] = of_column;
      whole = max_or_nan(whole, of_row);
    }
    // Magnitudes order as their bits do, with NaN above them all.
    const std::uint32_t of_warp = __reduce_max_sync(~0U, __float_as_uint(whole));
    if (lane_index() == 0) shared_.of_warps[threadIdx.x / warp_threads] = of_warp;
  }

  ESTOC_DEVICE void find_scale(int output) {
    const QuantizeProblem& problem = all_.problems[output];
    const bool by_rows = all_.plans[output].cell_rows == 1, by_columns = all_.plans[output].cell_columns == 1;
    const auto line = static_cast<int>(threadIdx.x % side);
    float amax = 0;
    if (by_rows || by_columns) {
      ESTOC_UNROLL
      for (const auto& share : shared_.maxima[by_columns]) amax = max_or_nan(amax, share[line]);
    } else {
      ESTOC_UNROLL
      for (const std::uint32_t of_warp : shared_.of_warps) amax = max_or_nan(amax, __uint_as_float(of_warp));
    }
    const float scale = scale_of(problem, amax);
    shared_.scales[output][line] = scale;
    shared_.reciprocals[output][line] = 1 / scale;
    const std::int64_t row = by_rows ? top() + line : top() / side, column = by_columns ? left() + line : left() / side;
    const bool exists = by_rows ? row < problem.rows : by_columns ? column < problem.columns : line == 0;
    if (exists) store_scale(problem.out.scales, patch_.batch, row, column, scale);
  }

  ESTOC_DEVICE void write(int output) {
    const QuantizeProblem& problem = all_.problems[output];
    const QuantizePlan& plan = all_.plans[output];
    const bool by_columns = plan.cell_columns == 1;
    const int first = (by_columns ? across_ : down_) * vector_width;
    const auto scales = RowVector<float>::load(&shared_.scales[output][first]);
    const auto reciprocals = RowVector<float>::load(&shared_.reciprocals[output][first]);
    bool ordinary = true;
    ESTOC_UNROLL
    for (const float scale : scales.elements) ordinary = ordinary && is_ordinary(scale);
    std::uint64_t codes[vector_width];
    const auto quantize = [&](bool of_columns) {
      ESTOC_UNROLL
      for (int line = 0; line < vector_width; ++line) {
        const auto ratio = [&](int i) {
          const int own = of_columns ? i : line;
          return divided(values_[line][i], scales.elements[own], reciprocals.elements[own], problem.reciprocal);
        };
        codes[line] = problem.out.values.type == DType::e4m3 ? codes_of<e4m3>(ratio) : codes_of<e5m2>(ratio);
      }
    };
    by_columns ? quantize(true) : quantize(false);
    if (!ordinary) quantize_by_definition(problem, &shared_.scales[output][first], by_columns, codes);

    const Matrix& out = problem.out.values;
    if (plan.writes_down) return write_down(problem, codes);
    auto* const corner = &out.at<std::uint8_t>(patch_.batch, patch_.row, patch_.column);
    ESTOC_UNROLL
    for (int line = 0; line < vector_width; ++line) {
      if (line < patch_.lines) *reinterpret_cast<std::uint64_t*>(corner + line * out.row_stride) = codes[line];
    }
  }

  /// For scales that are huge, tiny or not numbers.
  ESTOC_DEVICE void quantize_by_definition(const QuantizeProblem& problem, const float* scales, bool by_columns,
                                           std::uint64_t (&codes)[vector_width]) const {
    ESTOC_NO_UNROLL
    for (int line = 0; line < patch_.lines; ++line) {
      std::uint64_t own = 0;
      ESTOC_NO_UNROLL
      for (int i = 0; i < vector_width; ++i) {
        const float value = value_to_quantize(problem, patch_.batch, patch_.row + line, patch_.column + i);
        own |= std::uint64_t{code_by_definition(problem, value, scales[by_columns ? i : line])} << 8 * i;
      }
      ESTOC_UNROLL
      for (int each = 0; each < vector_width; ++each) codes[each] = each == line ? own : codes[each];
    }
  }

  ESTOC_DEVICE void write_down(const QuantizeProblem& problem, const std::uint64_t (&codes)[vector_width]) {
    __syncthreads();  // Any earlier output's have been read.
    ESTOC_UNROLL
    for (int column = 0; column < vector_width; ++column) {
      // The selectors take byte `column % 4` of each of two words.
      const auto two = [&](int line) {
        const auto word = [&](int of) { return static_cast<std::uint32_t>(codes[of] >> column / 4 * 32); };
        return __byte_perm(word(line), word(line + 1), column % 4 < 2 ? 0x5140 : 0x7362);
      };
      const auto four = [&](int line) {
        return __byte_perm(two(line), two(line + 2), column % 2 == 0 ? 0x5410 : 0x7632);
      };
      shared_.transposed[across_ * vector_width + column][down_ ^ across_] = std::uint64_t{four(4)} << 32 | four(0);
    }
    __syncthreads();
    const std::int64_t row = top() + across_ * vector_width;
    auto* const corner = &problem.out.values.at<std::uint8_t>(patch_.batch, row, left());
    ESTOC_UNROLL
    for (int first = 0; first < side; first += lanes) {
      const int column = first + down_;
      if (row >= problem.rows || left() + column >= problem.columns) break;
      *reinterpret_cast<std::uint64_t*>(corner + column * problem.out.values.column_stride) =
          shared_.transposed[column][across_ ^ column / vector_width];
    }
  }

  [[nodiscard]] ESTOC_DEVICE std::int64_t top() const { return patch_.row - down_ * vector_width; }
  [[nodiscard]] ESTOC_DEVICE std::int64_t left() const { return patch_.column - across_ * vector_width; }

  const TileQuantizations& all_;
  const Patch& patch_;
  Shared& shared_ = arch::shared_memory<Shared>();
  int across_ = static_cast<int>(threadIdx.x % lanes);
  int down_ = static_cast<int>(threadIdx.x / lanes);
  float values_[vector_width][vector_width];
};

template <class Word>
__global__ void __launch_bounds__(patch_threads, 2) quantize_tiles(const __grid_constant__ TileQuantizations all) {
  const QuantizeProblem& first = all.problems[0];
  for_each_patch<Square>({first.columns, first.rows, first.batches}, first.grouping,
                         [&](const Patch& patch) { TileQuantizer<Word>(all, patch).run(); });
}

}  // namespace estoc::detail
