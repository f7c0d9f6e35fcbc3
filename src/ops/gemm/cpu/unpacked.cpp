// The path for tiny and thin matrices, whose elements are used too few times to repay packing. A and B are read where
// they lie, and a plain product is summed in D itself. A task may hold many batches.
#include <algorithm>
#include <array>
#include <cstdlib>

#include <estoc/numeric/arithmetic.hpp>

#include "core/message.hpp"
#include "ops/gemm/cpu/boxes.hpp"
#include "ops/gemm/cpu/drivers.hpp"
#include "ops/gemm/cpu/slabs.hpp"

namespace estoc::detail::cpu {
namespace {

/// How a problem is multiplied. It decides the order of the additions, so it never depends on the threads.
struct Method {
  bool transposes = false;
  bool dot_products = false;  // Vectors run along K, and else along N.
  double cycles = 0;
};

/// Whether `as_numbers` gives contiguous rows. A widened copy does not if another axis has a stride of 1 too.
template <class Real>
bool has_contiguous_rows(const Matrix& matrix) {
  return matrix.column_stride == 1 &&
         (holds<Real>(matrix) || (std::abs(matrix.row_stride) != 1 && std::abs(matrix.batch_stride) != 1));
}

template <class Real>
Numbers<Real> turned(const Numbers<Real>& numbers) {
  return {numbers.data, numbers.batch_stride, numbers.column_stride, numbers.row_stride};
}

/// A copy with contiguous rows. A matrix that all batches share is copied once.
template <class Real>
Numbers<Real> gathered(const Numbers<Real> from, std::int64_t batches, std::int64_t rows, std::int64_t columns,
                       Real* to) {
  const Numbers<Real> copy{to, from.batch_stride == 0 ? 0 : rows * columns, columns, 1};
  for (std::int64_t batch = 0; batch < (from.batch_stride == 0 ? 1 : batches); ++batch) {
    for (std::int64_t row = 0; row < rows; ++row) {
      const Real* const line = from.row(batch, row);
#pragma GCC unroll 4
      for (std::int64_t column = 0; column < columns; ++column) *to++ = line[column * from.column_stride];
    }
  }
  return copy;
}

/// What follows from a method, for the problem as it is then oriented.
template <class Real>
struct Blocks {
  bool dot_products;
  bool widens;
  bool gathers_b;  // So that it is contiguous along the vectors.
  bool sums_in_d;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t least_rows;  // In a task, unless threads would be idle.

  Blocks(const GemmProblem& problem, bool by_dot_products) : dot_products(by_dot_products) {
    widens = !holds<Real>(problem.a.values) || !holds<Real>(problem.b.values);
    gathers_b = dot_products ? !has_contiguous_rows<Real>(problem.b.values.transposed())
                             : problem.n > 1 && problem.b.values.column_stride != 1;
    const bool plain =
        problem.alpha == 1 && !problem.c.present() && !problem.bias.present() && problem.activation == Activation::none;
    sums_in_d = plain && holds<Real>(problem.d) && (dot_products || problem.n == 1 || problem.d.column_stride == 1);

    // A block of B stays in L1. With few rows it is hardly reused, and long lines of it come faster from memory.
    columns = min(problem.n, dot_products ? 32 : problem.m <= 16 ? 1024 : 256);
    const std::int64_t fitting = round_up(32768 / std::int64_t{sizeof(Real)} / columns, 16);
    // A widened block of A stays in L2.
    const std::int64_t longest_dot = widens ? 2048 : 8192;
    depth = min(problem.k, dot_products ? std::clamp<std::int64_t>(fitting, 512, longest_dot) : min(fitting, 512));
    // Each task copies its part of B again, if any is copied.
    least_rows = gathers_b || widens ? min(24 * columns, 240) : 48;
  }
};

template <class Real>
class UnpackedJob final : public Job {
 public:
  UnpackedJob(const GemmProblem& problem, bool dot_products, const GemmRoutines<Real>& routines, int threads)
      : Job(problem, cut(problem, {problem, dot_products}, routines.tile_columns, threads)),
        routines_(routines),
        multiply_(dot_products ? routines.multiply_by_dot_products : routines.multiply_by_outer_products),
        blocks_(problem, dot_products) {}

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return (a_size() + 2 * b_size() + room_for(grid_.rows * grid_.columns)) * sizeof(Real);
  }

  void run(const Region& task, void* scratch) const override {
    Real* const wide_a = static_cast<Real*>(scratch);
    Real* const wide_b = wide_a + a_size();
    Real* const gathered_b = wide_b + b_size();
    Real* const sums = gathered_b + b_size();
    const std::int64_t batches = min(grid_.batches, problem_.batches - task.batch);
    UnpackedBlock<Real> block{.batches = batches, .rows = task.rows, .columns = task.columns};
    block.sums = blocks_.sums_in_d ? as_numbers(problem_.d, {task, batches}, routines_, sums)
                                   : Numbers<Real>{sums, task.rows * task.columns, task.columns, 1};
    for (std::int64_t k = 0; k < problem_.k; k += blocks_.depth) {
      block.depth = min(blocks_.depth, problem_.k - k);
      block.adds = k > 0;
      block.a = as_numbers(problem_.a.values, {{task.batch, task.top, k, task.rows, block.depth}, batches}, routines_,
                           wide_a);
      block.b = as_numbers(problem_.b.values, {{task.batch, k, task.left, block.depth, task.columns}, batches},
                           routines_, wide_b);
      if (blocks_.gathers_b) {
        block.b = blocks_.dot_products
                      ? turned(gathered(turned(block.b), batches, task.columns, block.depth, gathered_b))
                      : gathered(block.b, batches, block.depth, task.columns, gathered_b);
      }
      block.lookahead = lookahead(block);
      multiply_(block);
    }
    if (!blocks_.sums_in_d) finish_box(problem_, {task, batches}, routines_, sums);
  }

 private:
  /// It cuts only between tiles, so the threads change no bit.
  static TaskGrid cut(const GemmProblem& problem, const Blocks<Real>& blocks, std::int64_t width, int threads) {
    // Enough to repay starting a task, and few enough to stay in L2.
    constexpr std::int64_t numbers = 65536 / sizeof(Real);
    const std::int64_t down = ceil_div(threads, problem.batches * ceil_div(problem.n, blocks.columns));
    const std::int64_t wanted = max(numbers / (blocks.depth + blocks.columns), blocks.least_rows);
    const std::int64_t rows = min(problem.m, round_up(min(wanted, ceil_div(problem.m, down)), unpacked_row_step));
    const std::int64_t across = ceil_div(threads, problem.batches * ceil_div(problem.m, rows));
    const std::int64_t columns = min(blocks.columns, round_up(ceil_div(problem.n, across), width));
    const std::int64_t each = (rows + columns) * blocks.depth + rows * columns;
    return {rows, columns, std::clamp<std::int64_t>(numbers / each, 1, ceil_div(problem.batches, threads))};
  }

  /// Tiles cross many short lines at once, which the hardware's prefetcher cannot follow.
  [[nodiscard]] std::int64_t lookahead(const UnpackedBlock<Real>& block) const {
    constexpr std::int64_t page = 4096 / sizeof(Real);
    if (!blocks_.dot_products) {
      return problem_.n > grid_.columns && block.depth == problem_.k ? grid_.columns
                                                                     : max(block.depth * block.b.row_stride, page);
    }
    // Long rows with so little arithmetic come faster without it.
    return problem_.n <= 2 && block.depth >= page / 2 ? 0 : max(min(block.rows, 4) * block.a.row_stride, page);
  }

  [[nodiscard]] std::int64_t room_for(std::int64_t numbers_in_batch) const {
    return round_up(grid_.batches * numbers_in_batch + routines_.tile_columns, 16);
  }
  [[nodiscard]] std::int64_t a_size() const {
    return holds<Real>(problem_.a.values) ? 0 : room_for(grid_.rows * blocks_.depth);
  }
  [[nodiscard]] std::int64_t b_size() const { return room_for(blocks_.depth * grid_.columns); }

  const GemmRoutines<Real>& routines_;
  void (*multiply_)(const UnpackedBlock<Real>&);
  Blocks<Real> blocks_;
};

/// The coefficients of all three paths were fitted to the times of random products, on one AVX-512 core.
template <class Real>
double cycles_of(const GemmProblem& problem, bool dot_products, const GemmRoutines<Real>& routines) {
  const Blocks<Real> blocks(problem, dot_products);
  const std::int64_t lanes = routines.tile_columns / 2;
  const auto m = static_cast<double>(problem.m);
  const auto n = static_cast<double>(problem.n);
  const auto k = static_cast<double>(problem.k);
  const auto slabs = static_cast<double>(ceil_div(problem.k, blocks.depth));
  const auto across = static_cast<double>(ceil_div(problem.n, blocks.columns));
  const auto down = static_cast<double>(ceil_div(problem.m, blocks.least_rows));
  double cycles = 14;
  if (dot_products) {
    // With one column, each row that is loaded serves only one multiply-add.
    cycles += m * n * ((problem.n == 1 ? 3 : 1.5) * static_cast<double>(ceil_div(problem.k, lanes)) + 10 * slabs);
  } else {
    cycles += static_cast<double>(ceil_div(problem.n, lanes)) * ((0.9 * m + 3) * k + 3 * m * slabs);
    // Walking across many long lines defeats the prefetcher, and they may all fall in one set of L1.
    if (lies_by_columns(problem.a.values) && problem.m > 64 && blocks.depth > 16) cycles += m * k * across;
  }
  if (blocks.gathers_b) cycles += (dot_products ? 2.5 : 1.1) * n * k * down;
  if (blocks.widens) cycles += 0.3 * (m * across + n * down) * k;
  if (!blocks.sums_in_d) cycles += m * (problem.n > 1 && problem.d.column_stride != 1 ? 75 + 2.5 * n : n);
  return cycles;
}

template <class Real>
Method best_method(const GemmProblem& problem, const GemmRoutines<Real>& routines) {
  const GemmProblem other = transposed(problem);
  std::array methods{Method{false, false, cycles_of(problem, false, routines)},
                     Method{true, false, cycles_of(other, false, routines)}, Method{}};
  // Dot products read A where it lies, and should keep the smaller operand in L1.
  const bool a_suits = has_contiguous_rows<Real>(problem.a.values);
  const bool b_suits = has_contiguous_rows<Real>(other.a.values);
  const bool dots = a_suits || b_suits;
  const bool turns = b_suits && (!a_suits || problem.n > problem.m);
  if (dots) methods[2] = {turns, true, cycles_of(turns ? other : problem, true, routines)};
  return *std::ranges::min_element(methods.begin(), methods.end() - (dots ? 0 : 1), {}, &Method::cycles);
}

template <class Real>
std::unique_ptr<Job> job_for(const GemmProblem& problem, const GemmRoutines<Real>& routines, int threads) {
  const Method method = best_method(problem, routines);
  return std::make_unique<UnpackedJob<Real>>(method.transposes ? transposed(problem) : problem, method.dot_products,
                                             routines, threads);
}

}  // namespace

std::string unpacked_refusal(const GemmProblem& problem, const Routines& /*routines*/) {
  if (problem.limits.batch_invariant) return "batch_invariant is set, but more rows would be summed in another order";
  if (problem.a.scales.present() || problem.b.scales.present()) return "an operand has scales";
  if (problem.k == 0) return "K is 0";
  if (problem.k > deepest_slab(problem)) {
    return message("K is ", problem.k, ", but for these integers it must be at most ", deepest_slab(problem));
  }
  return {};
}

double unpacked_cycles(const GemmProblem& problem, const Routines& routines) {
  return (problem.has_f64() ? best_method(problem, routines.f64) : best_method(problem, routines.f32)).cycles;
}

std::unique_ptr<Job> unpacked_job(const GemmProblem& problem, const Routines& routines, int threads) {
  return problem.has_f64() ? job_for(problem, routines.f64, threads) : job_for(problem, routines.f32, threads);
}

}  // namespace estoc::detail::cpu
