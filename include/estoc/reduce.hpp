// out = alpha * reduction(x over axes) + beta * c.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <estoc/candidate.hpp>
#include <estoc/reduction.hpp>
#include <estoc/view.hpp>

namespace estoc {

class Allocator;
class TuningTable;

/// Fields are only ever added at the end.
struct ReduceOptions {
  std::optional<Dims> axes{};    ///< All of them unless given. A negative axis counts from the last.
  std::optional<View> c{};       ///< Of out's shape and type. It may be exactly `out`.
  double alpha = 1;              ///< Like beta and C, only for a floating-point result.
  std::optional<double> beta{};  ///< 1 when C is given, unless stated. At 0, C is not read.
  Stream stream = nullptr;
  std::optional<std::span<std::byte>> workspace{};  ///< As for `gemm`.
  std::string kernel{};                             ///< Overrides the planner with an entry of `kernels()`.
  int max_threads = 0;
  const TuningTable* tuning = nullptr;  ///< Measured choices that take precedence over the planner's.
  Allocator* allocator = nullptr;       ///< As for `gemm`.
};

/// `out` has x's shape, either without the reduced axes or with each of them 1. An index counts through the reduced
/// axes in row-major order. Results are the same bits on every run.
void reduce(const View& x, Reduction reduction, const View& out, const ReduceOptions& options = {});

/// What the planner weighs for these arguments: those that can run, best first, then the refusals.
std::vector<Candidate> reduce_candidates(const View& x, Reduction reduction, const View& out,
                                         const ReduceOptions& options = {});

/// The type that a result has by default: that of `x`, but f32 for FP8, s64 for indices and for the sums and products
/// of integers, and f64 for their mean. A floating-point result may also be written as f64, f32, f16 or bf16.
/// An integer result may also be written as s64 or, unless it is an index or x is s64, as s32.
DType reduced_type(DType x, Reduction reduction);

}  // namespace estoc
