// The shapes of `numpy.matmul`, as a contraction.
#pragma once

#include "ops/contraction/contraction.hpp"

namespace estoc::detail {

/// Whether the call is one batch of real matrices, which is a `GemmProblem` as it stands.
inline bool is_one_gemm(Operand a, Operand b, Operand d) {
  const auto is_matrix = [](const View& view) { return view.rank() == 2 || view.rank() == 3; };
  return is_matrix(a.data()) && is_matrix(b.data()) && is_matrix(d.data()) && !is_complex(a.data().dtype()) &&
         !is_complex(b.data().dtype());
}

/// Throws if any rule of `gemm` is broken.
Contraction checked_matmul(Operand a, Operand b, Operand d, const GemmOptions& options);

}  // namespace estoc::detail
