// From the views of a call to its problem. Each throws if any rule is broken.
#pragma once

#include "ops/moe/problem.hpp"

namespace estoc::detail {

struct MoeOperands {
  const View& x;
  Operand gate_up;
  Operand down;
  const View& ids;
  const View& weights;
  const View& y;
};

MoeProblem checked_moe(const MoeOperands& operands, const MoeOptions& options);
SortProblem checked_sort(const View& ids, const SortedSlots& out, const SortByExpertOptions& options);
CombineProblem checked_combine(const View& rows, const View& positions, const View& y, const CombineOptions& options);

}  // namespace estoc::detail
