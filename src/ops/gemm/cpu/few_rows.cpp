// The path for a few rows times a matrix or, by transposing, a matrix times a few columns. Only the few are packed.
#include <algorithm>

#include <estoc/numeric/arithmetic.hpp>

#include "core/message.hpp"
#include "cpu/parts.hpp"
#include "ops/gemm/cpu/drivers.hpp"
#include "ops/gemm/cpu/slabs.hpp"

namespace estoc::detail::cpu {
namespace {

GemmProblem with_few_rows(const GemmProblem& problem) { return problem.n < problem.m ? transposed(problem) : problem; }

/// Whether B goes to `multiply_by_codes`.
bool has_codes_along_k(const GemmProblem& few) {
  const Matrix& values = few.b.values;
  return few.b.scales.present() && (is_integer(values.type) || values.type == DType::e2m1) && lies_by_columns(values);
}

template <class Real>
class FewRowsJob final : public Job {
 public:
  /// A row is summed in an order that depends on how many others are beside it, so each task has them all.
  FewRowsJob(const GemmProblem& few, const GemmRoutines<Real>& routines, int threads)
      : Job(few, cut_into_tasks(few, threads, few.m, run_length(few), routines.tile_columns, /*rows_may_vary=*/false)),
        routines_(routines),
        multiply_(has_codes_along_k(few) ? routines.multiply_by_codes : routines.multiply_few_rows),
        depth_(slab_depth(few)),
        a_pitch_(min(depth_, round_up(few.k, codes_per_line)) + 16),
        sum_pitch_(grid_.columns + 16) {}

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return round_up(problem_.m, 4) * (a_pitch_ + sum_pitch_) * sizeof(Real);
  }

  void run(const Region& task, void* scratch) const override {
    const Panels<Real> a{static_cast<Real*>(scratch), a_pitch_, routines_.tile_columns};
    const Panels<Real> sums{a.data + round_up(problem_.m, 4) * a_pitch_, sum_pitch_, routines_.tile_columns};
    const bool each_slab = finishes_each_slab(problem_);
    // An empty sum is one slab of no depth.
    for (std::int64_t k = 0; k < max(problem_.k, 1); k += depth_) {
      const std::int64_t depth = min(depth_, problem_.k - k);
      if (k == 0 || each_slab) std::fill_n(sums.data, task.rows * sum_pitch_, Real{});
      if (depth > 0) {
        routines_.pack(problem_.a, {task.batch, task.top, k, task.rows, depth}, a);
        multiply_(a, task.rows, problem_.b, {task.batch, k, task.left, depth, task.columns}, sums);
      }
      if (k + depth == problem_.k || each_slab) finish(epilogue_of_slab(problem_, k, depth), task, sums);
    }
  }

 private:
  /// Whichever of the packed rows and the sums is read again and again should stay in L1, but B is read a run of this
  /// length at a time, and short runs come slowly from memory.
  static std::int64_t run_length(const GemmProblem& few) {
    return (few.m == 1 ? 16384 : few.m == 2 ? 8192 : 4096) / std::int64_t{sizeof(Real)};
  }

  /// A run of codes is short in bytes, and starts by widening its scales. That costs more than reading A from L2.
  static std::int64_t slab_depth(const GemmProblem& few) {
    if (!has_codes_along_k(few)) return min(run_length(few), deepest_slab(few));
    const std::int64_t most = few.m == 1 ? most_code_depth : 2048;
    return min(few.b.rows.block, most / most_code_blocks) * most_code_blocks;
  }

  void finish(const GemmProblem& epilogue, const Region& task, const Panels<Real>& sums) const {
    const Matrix& tensor_scale = problem_.b.tensor_scale;
    for (std::int64_t row = 0; tensor_scale.present() && problem_.k > 0 && row < task.rows; ++row) {
      for (std::int64_t column = 0; column < task.columns; ++column) {
        sums.data[row * sums.row_pitch + column] *= tensor_scale.at<float>(task.batch, 0, task.left + column);
      }
    }
    for (std::int64_t left = 0; left < task.columns; left += most_line) {
      routines_.finish(epilogue,
                       {task.batch, task.top, task.left + left, task.rows, min(most_line, task.columns - left)},
                       {sums.data + left, sums.row_pitch, sums.panel_pitch});
    }
  }

  const GemmRoutines<Real>& routines_;
  decltype(GemmRoutines<Real>::multiply_few_rows) multiply_;
  std::int64_t depth_;
  std::int64_t a_pitch_;
  std::int64_t sum_pitch_;
};

/// Why the parts of B beyond its values and scales cannot be applied where it lies; empty if they can.
std::string parts_refusal(const GemmProblem& few, const char* name) {
  const ScaledMatrix& b = few.b;
  if (b.scattered != MatrixAxis::none) return message(name, " has a group_index");
  if (b.tensor_scale.row_stride != 0) return message(name, "'s tensor_scale changes along K");
  if (!has_codes_along_k(few) && (b.zeros.present() || is_sub_byte(b.values.type))) {
    return message(name, " has 4-bit codes or zero points, but it is not contiguous along K");
  }
  return starts_inside_a_byte(b.values) ? message(name, " starts inside a byte") : "";
}

}  // namespace

std::string few_rows_refusal(const GemmProblem& problem, const Routines& routines) {
  if (problem.limits.batch_invariant) return "batch_invariant is set, but more rows would be summed in another order";
  const GemmProblem few = with_few_rows(problem);
  const char* const name = few.m == problem.m ? "b" : "a";
  const bool along_k = lies_by_columns(few.b.values);
  const bool codes = has_codes_along_k(few);
  if (const std::int64_t most = along_k && !codes ? most_dot_rows : most_few_rows; few.m > most) {
    return message("d is ", Dims{problem.m, problem.n}, ", but with ", name, " in this order it must have at most ",
                   most, few.m == problem.m ? " rows" : " columns");
  }
  if ((along_k ? few.b.values.row_stride : few.b.values.column_stride) != 1) {
    return message(name, " has no stride of 1, but it is read where it lies");
  }
  if (few.has_f64() && few.b.values.type != DType::f64) {
    return message(name, " is ", few.b.values.type, ", but with sums in f64 it must be f64 too");
  }
  if (std::string reason = parts_refusal(few, name); !reason.empty()) return reason;
  const std::int64_t width = codes           ? 32 / size_in_bits(few.b.values.type)
                             : few.has_f64() ? routines.f64.tile_columns
                                             : routines.f32.tile_columns;
  const Blocking& blocking = along_k ? few.b.rows : few.b.columns;
  if (few.b.scales.present() && !blocking.uniform_over(width, along_k ? few.k : few.n)) {
    return message(name, "'s block and origin are ", blocking.block, " and ", blocking.origin,
                   " along its contiguous axis, but they must be multiples of ", width);
  }
  return {};
}

double few_rows_cycles(const GemmProblem& problem, const Routines& routines) {
  const GemmProblem few = with_few_rows(problem);
  const std::int64_t width = few.has_f64() ? routines.f64.tile_columns : routines.f32.tile_columns;
  const auto m = static_cast<double>(few.m);
  const auto [lines, length] =
      lies_by_columns(few.b.values) ? std::pair{max(few.n, 4), few.k} : std::pair{few.k, few.n};
  const double chunk = has_codes_along_k(few) ? 1 + 2.1 * m : 4 + 1.4 * m;
  const double line = 26 + 4 * m + static_cast<double>(ceil_div(length, width)) * chunk;
  const double packing = m * static_cast<double>(few.k) * (lies_by_columns(few.a.values) ? 6 : 0.3);
  const double writing = m * static_cast<double>(few.n) * (lies_by_columns(few.d) ? 3 : 1.2);
  return 600 + static_cast<double>(lines) * line + packing + writing;
}

std::unique_ptr<Job> few_rows_job(const GemmProblem& problem, const Routines& routines, int threads) {
  if (problem.has_f64()) return std::make_unique<FewRowsJob<double>>(with_few_rows(problem), routines.f64, threads);
  return with_wide_range(std::make_unique<FewRowsJob<float>>(with_few_rows(problem), routines.f32, threads), routines,
                         /*b_in_place=*/true);
}

}  // namespace estoc::detail::cpu
