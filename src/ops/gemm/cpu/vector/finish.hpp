// The epilogue.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/vector/lines.hpp"
#include "cpu/vector/silu.hpp"
#include "ops/gemm/cpu/routines.hpp"

namespace estoc::detail::cpu {

/// The sums are whole numbers. Unsigned arithmetic wraps, so all that follows is modulo 2^32.
template <class Unit>
void finish_integers(const GemmProblem& problem, const Line& line, const float* sums) {
  const std::int64_t count = line.columns;
  const auto wrapped = [](auto whole) { return static_cast<std::uint32_t>(static_cast<std::int32_t>(whole)); };
  const auto for_each_of = [&](const Matrix& matrix, auto visit) {
    auto* const first = &matrix.at<std::uint32_t>(line.batch, line.row, line.left);
    const std::int64_t stride = matrix.column_stride;
    // The compiler makes a vector loop of this for a stride of 1.
    for (std::int64_t i = 0; i < count; ++i) visit(i, first[i * stride]);
  };
  alignas(cache_line_bytes) std::array<std::uint32_t, most_line> values;
  const auto add = [&](const Matrix& matrix, std::uint32_t coefficient) {
    if (!matrix.present()) return;
    for_each_of(matrix, [&](std::int64_t i, std::uint32_t addend) { values[i] += coefficient * addend; });
  };
  const std::uint32_t alpha = wrapped(problem.alpha);
  for (std::int64_t i = 0; i < count; ++i) values[i] = alpha * wrapped(sums[i]);
  add(problem.c, wrapped(problem.beta));
  add(problem.bias, 1);
  const std::int32_t least = problem.activation == Activation::relu ? 0 : INT32_MIN;
  for_each_of(problem.d,
              [&](std::int64_t i, std::uint32_t& d) { d = max(static_cast<std::int32_t>(values[i]), least); });
}

template <class Unit>
void activate_line(Activation activation, RealOf<Unit>* values, std::int64_t count) {
  if constexpr (!in_f64<Unit>) {
    if (activation == Activation::silu) return silu_line<Unit>(values, count);
  }
  if (activation != Activation::none) activate_all(activation, values, count);
}

template <class Unit>
[[gnu::flatten]] void finish(const GemmProblem& problem, const Region& region, const Panels<RealOf<Unit>>& sums) {
  using Real = RealOf<Unit>;
  using Floats = Chunk<Unit>;
  alignas(cache_line_bytes) std::array<Real, most_line> addend;
  for (std::int64_t row = 0; row < region.rows; ++row) {
    const Line line{region.batch, region.top + row, region.left, region.columns};
    Real* const values = sums.data + row * sums.row_pitch;
    if constexpr (!in_f64<Unit>) {
      if (is_integer(problem.d.type)) {
        finish_integers<Unit>(problem, line, values);
        continue;
      }
    }
    const auto add = [&](const Matrix& matrix, double coefficient) {
      if (!matrix.present()) return;
      widen_line<Unit>({.values = matrix}, line, addend.data());
      for (std::int64_t i = 0; i < line.columns; i += Floats::size) {
        Floats sum = Floats::load(values + i);
        sum.add_product(Floats::all(static_cast<Real>(coefficient)), Floats::load(&addend[i]));
        sum.store(values + i);
      }
    };
    if (problem.alpha != 1) {
      const Floats alpha = Floats::all(static_cast<Real>(problem.alpha));
      for (std::int64_t i = 0; i < line.columns; i += Floats::size)
        (Floats::load(values + i) * alpha).store(values + i);
    }
    add(problem.c, problem.beta);
    add(problem.bias, 1);
    activate_line<Unit>(problem.activation, values, line.columns);
    narrow_line<Unit>(values, problem.d, line);
  }
}

}  // namespace estoc::detail::cpu
