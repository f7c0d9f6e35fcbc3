// What the cost models of all the GPU's GEMM kernels share.
#pragma once

#include <cmath>
#include <initializer_list>

#include "ops/gemm/cuda/cost_coefficients.hpp"
#include "ops/gemm/problem.hpp"

namespace estoc::detail {

/// All that a price depends on besides the problem and the schedule, so that a sweep can be priced without its GPU.
struct Pricing {
  const GpuInfo& gpu;
  int active_clusters;  // Of this kernel and schedule, if it runs in clusters.
  const CostCoefficients& coefficients;

  [[nodiscard]] int sms(const GemmProblem& problem) const {
    return problem.limits.max_sms > 0 ? min(problem.limits.max_sms, gpu.sm_count) : gpu.sm_count;
  }
  [[nodiscard]] double microseconds_of(double clocks) const {
    return clocks / (coefficients.clock_under_load * 1e-6 * gpu.clock_hertz);
  }
  /// At the memory's peak rate.
  [[nodiscard]] double microseconds_to_move(double bytes) const { return 1e6 * bytes / gpu.memory_bytes_per_second; }
};

/// A little above the largest: limits that are close to one another get in each other's way.
inline double bottleneck(double sharpness, std::initializer_list<double> limits) {
  double sum = 0;
  for (const double limit : limits) sum += std::pow(limit, sharpness);
  return std::pow(sum, 1 / sharpness);
}

/// The bytes of each operand, which must cross to or from memory at least once.
struct Traffic {
  double a;
  double b;
  double d;

  [[nodiscard]] double total() const { return a + b + d; }
};

/// The share of D's sectors of 32 bytes that two stores must write, if each takes `run` elements along its rows.
inline double split_sectors(const Matrix& d, std::int64_t run) {
  const std::int64_t bytes = size_of(d.type);
  const std::int64_t pitch = max(d.row_stride, d.column_stride) * bytes;
  return pitch % 32 == 0 || pitch <= run * bytes ? 0 : min(32.0 / static_cast<double>(run * bytes), 1.0);
}

inline Traffic least_traffic(const GemmProblem& problem) {
  const auto bytes = [&](const ScaledMatrix& operand, std::int64_t rows, std::int64_t columns) {
    const Matrix& matrix = operand.values;
    const std::int64_t batches = matrix.batch_stride == 0 ? 1 : problem.batches;
    const int bits = operand.sparse == MatrixAxis::none ? size_in_bits(matrix.type) : size_in_bits(matrix.type) / 2 + 1;
    const auto real = [](std::int64_t count) { return static_cast<double>(std::abs(count)); };
    // Rows may overlap, as those of a convolution's matrix do.
    const bool may_overlap = operand.is_values_and_scales() && matrix.row_stride != 0 && matrix.column_stride != 0;
    const double span = real(rows) * real(matrix.row_stride) + real(columns) * real(matrix.column_stride);
    return real(batches) * (may_overlap ? min(real(rows) * real(columns), span) : real(rows) * real(columns)) * bits /
           8;
  };
  return {bytes(problem.a, problem.m, problem.k), bytes(problem.b, problem.k, problem.n),
          bytes({problem.d}, problem.m, problem.n) * (problem.c.present() ? 2 : 1)};
}

}  // namespace estoc::detail
