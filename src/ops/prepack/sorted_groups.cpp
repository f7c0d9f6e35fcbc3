#include "ops/prepack/sorted_groups.hpp"

#include <algorithm>
#include <numeric>

#include <estoc/detail/scaled_element.hpp>

#include "cuda/backend.hpp"

namespace estoc::detail {

bool SortedGroups::may_suit(const PrepackProblem& problem) {
  const ScaledMatrix& weight = problem.from;
  return !problem.empty() && problem.device.kind == Device::Kind::cuda && weight.scattered == MatrixAxis::columns &&
         weight.group_index.batch_stride == 0 && weight.group_index.column_stride == 1 && problem.columns <= 1 << 30 &&
         weight.scattered_blocks == weight.columns.count(problem.columns);
}

std::optional<SortedGroups> SortedGroups::of(const PrepackProblem& problem, Stream stream) {
  if (!may_suit(problem)) return std::nullopt;
  const auto depth = static_cast<std::size_t>(problem.columns);
  ScaledMatrix on_host = problem.from;
  std::vector<std::int64_t> index(depth);
  on_host.group_index.data = index.data();
  gpu::copy_and_wait(index.data(), problem.from.group_index.data,
                     depth * static_cast<std::size_t>(size_of(on_host.group_index.type)), stream);

  const auto group_of = [&](std::int32_t k) { return block_index(on_host, 0, 0, k).column; };
  SortedGroups sorted{std::vector<std::int32_t>(depth), std::vector<std::int32_t>(depth)};
  std::iota(sorted.order.begin(), sorted.order.end(), 0);
  std::ranges::stable_sort(sorted.order, {}, group_of);
  for (std::int32_t place = 0; const std::int32_t k : sorted.order) {
    if (group_of(k) != on_host.columns.block_of(place)) return std::nullopt;
    sorted.positions[static_cast<std::size_t>(k)] = place++;
  }
  return sorted;
}

}  // namespace estoc::detail
