// The epilogue.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/vector/lines.hpp"

namespace estoc::detail::cpu {

template <class Unit>
[[gnu::flatten]] void finish(const GemmProblem& problem, const Region& region, const Panels& sums) {
  using Floats = Chunk<Unit>;
  alignas(cache_line_bytes) std::array<float, most_line> addend;
  for (std::int64_t row = 0; row < region.rows; ++row) {
    const Line line{region.batch, region.top + row, region.left, region.columns};
    float* const values = sums.data + row * sums.row_pitch;
    const auto add = [&](const Matrix& matrix, double coefficient) {
      if (!matrix.present()) return;
      widen_line<Unit>({.values = matrix}, line, addend.data());
      for (std::int64_t i = 0; i < line.columns; i += Floats::size) {
        Floats sum = Floats::load(values + i);
        sum.add_product(Floats::all(static_cast<float>(coefficient)), Floats::load(&addend[i]));
        sum.store(values + i);
      }
    };
    if (problem.alpha != 1) {
      const Floats alpha = Floats::all(static_cast<float>(problem.alpha));
      for (std::int64_t i = 0; i < line.columns; i += Floats::size)
        (Floats::load(values + i) * alpha).store(values + i);
    }
    add(problem.c, problem.beta);
    add(problem.bias, 1);
    if (problem.activation != Activation::none) activate_all(problem.activation, values, line.columns);
    narrow_line<Unit>(values, problem.d, line);
  }
}

}  // namespace estoc::detail::cpu
