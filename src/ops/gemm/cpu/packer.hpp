// How another operation runs on the packed path, when its operands are matrices only in their numbering.
#pragma once

#include <memory>

#include "ops/gemm/cpu/tasks.hpp"

namespace estoc::detail::cpu {

enum class GemmRole : std::uint8_t { a, b, d };

/// It takes the place of `GemmRoutines::pack` and `finish`, and is called by all the threads at once.
template <class Real>
class Packer {
 public:
  virtual ~Packer() = default;

  virtual void pack(GemmRole operand, const Region& region, const Panels<Real>& packed) const = 0;
  /// Memory that the region will need. The region may be empty.
  [[nodiscard]] virtual Lookahead lookahead(GemmRole role, const Region& region) const = 0;
  virtual void finish(const GemmProblem& epilogue, const Region& region, const Panels<Real>& sums) const = 0;
};

Lookahead lookahead_of(const Matrix& matrix, const Region& region);

/// No element of the problem's matrices is touched. The strides of A and B only guide the blocking.
std::unique_ptr<Job> packed_job(const GemmProblem& problem, const GemmRoutines<float>& routines, const TaskGrid& grid,
                                const Packer<float>& packer);

}  // namespace estoc::detail::cpu
