// GPTQ's scattered groups become contiguous if K is sorted by group, and the fast kernels can then multiply them.
#pragma once

#include <optional>
#include <vector>

#include "ops/prepack/problem.hpp"

namespace estoc::detail {

struct SortedGroups {
  /// Whether its shapes allow it. The CPU's kernels take scattered groups as they are.
  static bool may_suit(const PrepackProblem& problem);

  /// Nothing unless each group then fills its block, as in a whole layer. It waits for the stream, to read the index.
  static std::optional<SortedGroups> of(const PrepackProblem& problem, Stream stream);

  std::vector<std::int32_t> order;      // The k that is stored at each place.
  std::vector<std::int32_t> positions;  // The inverse.
};

}  // namespace estoc::detail
