// FP32 cannot hold an element times its scale if either is extreme, even where the other operand would bring the
// product back into range. So the rows of A and the columns of B that have such an element are multiplied in FP64. Each
// task looks only at its own scales, which it is about to read anyway, and the choice never depends on the cut.
#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include <estoc/detail/scaled_element.hpp>
#include <estoc/numeric/arithmetic.hpp>

#include "ops/gemm/cpu/drivers.hpp"

namespace estoc::detail::cpu {
namespace {

struct Exponents {
  int least;
  int most;
};

/// Between these powers of two, no partial product on either path leaves FP32's range unless the whole product does.
constexpr Exponents tame{-60, 40};
/// The product of a scale and a tensor scale between these is tame.
constexpr Exponents half_tame{-30, 19};

/// For the bits of an f32, a bf16 or an e8m0, which all have the same exponent field. Zero, infinity and NaN are tame.
template <class Bits>
bool is_extreme(Bits bits, Exponents bounds) {
  if constexpr (sizeof(Bits) == 1) {
    return static_cast<Bits>(bits - (127 + bounds.least)) > static_cast<Bits>(bounds.most - bounds.least) &&
           bits != 0xff;
  } else {
    constexpr int mantissa = 8 * sizeof(Bits) - 9;
    using Signed = std::make_signed_t<Bits>;
    const auto magnitude = static_cast<Signed>(bits & (Bits(-1) >> 1));
    const auto from = [&](int exponent) { return magnitude >= static_cast<Signed>((127 + exponent) << mantissa); };
    return ((magnitude > 0) & !from(bounds.least)) | (from(bounds.most + 1) & !from(128));
  }
}

template <class Bits>
Bits read_bits(const Bits* from) {
  Bits bits;
  std::memcpy(&bits, from, sizeof bits);
  return bits;
}

template <class Bits>
bool holds_extreme_bits(const Matrix& matrix, const Region& region, Exponents bounds) {
  std::int64_t rows = matrix.row_stride == 0 ? 1 : region.rows;
  std::int64_t columns = matrix.column_stride == 0 ? 1 : region.columns;
  const std::int64_t step = matrix.column_stride;
  if (matrix.row_stride == columns * step) columns *= std::exchange(rows, 1);
  Bits found = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    const Bits* const line = &matrix.at<Bits>(region.batch, region.top + row, region.left);
    if (step == 1) {
#pragma omp simd reduction(| : found)
      for (std::int64_t i = 0; i < columns; ++i) found |= is_extreme(read_bits(line + i), bounds);
    } else {
      for (std::int64_t i = 0; i < columns; ++i) found |= is_extreme(read_bits(line + i * step), bounds);
    }
  }
  return found != 0;
}

bool holds_extreme(const Matrix& matrix, const Region& region, Exponents bounds) {
  if (lies_by_columns(matrix)) {
    return holds_extreme(matrix.transposed(), {region.batch, region.left, region.top, region.columns, region.rows},
                         bounds);
  }
  switch (matrix.type) {
    case DType::f32: return holds_extreme_bits<std::uint32_t>(matrix, region, bounds);
    case DType::bf16: return holds_extreme_bits<std::uint16_t>(matrix, region, bounds);
    case DType::e8m0: return holds_extreme_bits<std::uint8_t>(matrix, region, bounds);
    default: return false;
  }
}

/// An operand with K along its rows: A, or the transpose of B.
struct Lines {
  ScaledMatrix matrix;
  std::int64_t batch;
  std::int64_t depth;
  bool scales_only = false;

  /// All the blocks that these lines may use.
  [[nodiscard]] Region blocks_of(Range lines) const {
    const auto along = [&](MatrixAxis axis, const Blocking& blocking, Range range) {
      if (matrix.scattered == axis) return Range{0, matrix.scattered_blocks};
      return Range{blocking.block_of(range.begin), blocking.count(range.end)};
    };
    const Range down = along(MatrixAxis::rows, matrix.rows, lines);
    return {batch, down.begin, 0, down.size(), along(MatrixAxis::columns, matrix.columns, {0, depth}).size()};
  }

  /// A quick test, which any line that needs FP64 passes.
  [[nodiscard]] bool suspect(Range lines) const {
    if (!matrix.scales.present()) return false;
    const Region elements{batch, lines.begin, 0, lines.size(), depth};
    return holds_extreme(matrix.scales, blocks_of(lines), scale_bounds()) ||
           (matrix.tensor_scale.present() && holds_extreme(matrix.tensor_scale, elements, half_tame)) ||
           (!scales_only && holds_extreme(matrix.values, elements, tame));
  }

  /// The scale of a block of zeros does not count, since quantisers give such blocks their smallest.
  [[nodiscard]] bool need_f64(Range lines) const {
    if (!suspect(lines)) return false;
    for (std::int64_t line = lines.begin; line < lines.end; ++line) {
      for (std::int64_t k = 0; k < depth; ++k) {
        if (is_wide(line, k)) return true;
      }
    }
    return false;
  }

  [[nodiscard]] bool is_wide(std::int64_t line, std::int64_t k) const {
    const auto number = [&](const Matrix& part, std::int64_t row, std::int64_t column) {
      return part.present() ? load_number<float>(part, part.offset(batch, row, column)) : 0;
    };
    const auto extreme = [](float x, Exponents bounds) { return is_extreme(std::bit_cast<std::uint32_t>(x), bounds); };
    const BlockIndex block = block_index(matrix, batch, line, k);
    const float value = number(matrix.values, line, k) - number(matrix.zeros, block.row, block.column);
    return value != 0 && ((!scales_only && extreme(value, tame)) ||
                          extreme(matrix.block_scale(batch, block.row, block.column), scale_bounds()) ||
                          extreme(number(matrix.tensor_scale, line, k), half_tame));
  }

  [[nodiscard]] Exponents scale_bounds() const { return matrix.tensor_scale.present() ? half_tame : tame; }

  /// Calls `visit(run, whether it needs FP64)` for runs of whole steps.
  template <class Visit>
  void for_each_run(Range lines, std::int64_t step, Visit visit) const {
    const auto step_needs_f64 = [&](std::int64_t first) { return need_f64({first, min(first + step, lines.end)}); };
    for (Range run{lines.begin, lines.begin}; run.end < lines.end; run.begin = run.end) {
      const bool wide = step_needs_f64(run.begin);
      do {
        run.end = min(run.end + step, lines.end);
      } while (run.end < lines.end && step_needs_f64(run.end) == wide);
      visit(run, wide);
    }
  }
};

class WideRangeJob final : public Job {
 public:
  WideRangeJob(std::unique_ptr<Job> usual, const Routines& routines, bool b_in_place)
      : Job(usual->problem(), usual->grid()),
        usual_(std::move(usual)),
        in_f64_(packed_job_in_f64(problem_, routines)),
        b_in_place_(b_in_place),
        column_step_(b_in_place ? routines.f32.tile_columns : 1) {}

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return max(usual_->scratch_bytes(), in_f64_->scratch_bytes());
  }

  void run(const Region& task, void* scratch) const override {
    const Lines a{problem_.a, task.batch, problem_.k};
    const Lines b{problem_.b.transposed(), task.batch, problem_.k, b_in_place_};
    const Range rows{task.top, task.top + task.rows};
    const Range columns{task.left, task.left + task.columns};
    if (!a.suspect(rows) && !b.suspect(columns)) return usual_->run(task, scratch);
    a.for_each_run(rows, 1, [&](Range down, bool wide_rows) {
      b.for_each_run(columns, column_step_, [&](Range across, bool wide_columns) {
        run_in_pieces(wide_rows || wide_columns ? *in_f64_ : *usual_, task.batch, down, across, scratch);
      });
    });
  }

 private:
  /// A job's scratch memory serves a region no larger than its own tasks.
  static void run_in_pieces(const Job& job, std::int64_t batch, Range down, Range across, void* scratch) {
    const std::int64_t rows = job.grid().rows;
    const std::int64_t columns = job.grid().columns;
    for (std::int64_t top = down.begin; top < down.end; top += rows) {
      for (std::int64_t left = across.begin; left < across.end; left += columns) {
        job.run({batch, top, left, min(rows, down.end - top), min(columns, across.end - left)}, scratch);
      }
    }
  }

  std::unique_ptr<Job> usual_;
  std::unique_ptr<Job> in_f64_;
  bool b_in_place_;
  std::int64_t column_step_;
};

}  // namespace

std::unique_ptr<Job> with_wide_range(std::unique_ptr<Job> job, const Routines& routines, bool b_in_place) {
  const GemmProblem& problem = job->problem();
  if (problem.k == 0 || (!problem.a.scales.present() && !problem.b.scales.present())) return job;
  return std::make_unique<WideRangeJob>(std::move(job), routines, b_in_place);
}

}  // namespace estoc::detail::cpu
