#include "ops/gemm/cpu/split_k.hpp"

#include <algorithm>

#include <estoc/numeric/arithmetic.hpp>

#include "cpu/parts.hpp"
#include "ops/gemm/cpu/slabs.hpp"

namespace estoc::detail::cpu {
namespace {

/// All of K if it is not to be split.
std::int64_t slice_depth(const GemmProblem& problem) {
  // FP32 holds neither a long sum of integers, nor every partial product of scaled operands.
  const bool may_split = !problem.limits.batch_invariant && !finishes_each_slab(problem) &&
                         !problem.a.scales.present() && !problem.b.scales.present();
  if (!may_split || problem.k / 8 < max(problem.m, problem.n)) return problem.k;
  const std::int64_t tiles = problem.batches * ceil_div(problem.m, 32) * ceil_div(problem.n, 32);
  if (tiles > 64) return problem.k;
  // A slice takes some tens of microseconds, and is far deeper than the slices are many.
  const std::int64_t least_depth = max(4'000'000 / ((problem.m + 8) * (problem.n + 8)), 1024);
  const std::int64_t slices = std::min({std::int64_t{64}, 256 / tiles, problem.k / least_depth});
  return slices < 2 ? problem.k : round_up(ceil_div(problem.k, slices), 64);
}

std::int64_t slice_count(const GemmProblem& problem) { return ceil_div(problem.k, slice_depth(problem)); }

DType partial_type(const GemmProblem& problem) { return problem.has_f64() ? DType::f64 : DType::f32; }

/// Partial products are [batches, slices, M, N]. This is the first slice's, in every batch.
Matrix first_partial(const GemmProblem& problem, void* partials) {
  return {partials, partial_type(problem), slice_count(problem) * problem.m * problem.n, problem.n, 1};
}

/// Every batch of a matrix, from an element on.
Matrix batches_from(const Matrix& matrix, std::int64_t row, std::int64_t column) {
  Matrix moved = matrix;
  moved.data = starting_at(matrix, 0, row, column).data;
  return moved;
}

/// One matrix, as a batch of single rows.
Matrix rows_as_batches(const Matrix& matrix, std::int64_t batch) {
  return {starting_at(matrix, batch, 0, 0).data, matrix.type, matrix.row_stride, 0, matrix.column_stride};
}

}  // namespace

std::size_t split_k_bytes(const GemmProblem& problem) {
  if (slice_depth(problem) == problem.k) return 0;
  return problem.batches * slice_count(problem) * problem.m * problem.n * size_of(partial_type(problem));
}

std::vector<GemmProblem> slices_of(const GemmProblem& problem, void* partials) {
  const std::int64_t depth = slice_depth(problem);
  const Matrix first = first_partial(problem, partials);
  std::vector<GemmProblem> slices;
  for (std::int64_t k = 0; k < problem.k; k += depth) {
    slices.push_back({.batches = problem.batches,
                      .m = problem.m,
                      .n = problem.n,
                      .k = min(depth, problem.k - k),
                      .a = {.values = batches_from(problem.a.values, 0, k)},
                      .b = {.values = batches_from(problem.b.values, k, 0)},
                      .d = batches_from(first, k / depth * problem.m, 0),
                      .limits = problem.limits});
  }
  return slices;
}

std::vector<GemmProblem> sums_of_slices(const GemmProblem& problem, void* partials) {
  static float one = 1;
  const Matrix first = first_partial(problem, partials);
  std::vector<GemmProblem> sums(problem.batches, problem);
  for (std::int64_t batch = 0; batch < problem.batches; ++batch) {
    GemmProblem& sum = sums[batch];
    sum.batches = problem.m;
    sum.m = 1;
    sum.k = slice_count(problem);
    sum.a = {.values = {&one, DType::f32}};
    sum.b = {.values = rows_as_batches(first, batch)};
    sum.b.values.row_stride = problem.m * problem.n;
    for (Matrix* matrix : {&sum.c, &sum.bias, &sum.d}) *matrix = rows_as_batches(*matrix, batch);
  }
  return sums;
}

}  // namespace estoc::detail::cpu
