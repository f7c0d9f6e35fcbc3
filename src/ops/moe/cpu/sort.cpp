// A counting sort of the slots, on the host. It is so small a part of a layer that one thread does it.
#include <numeric>
#include <vector>

#include "core/manifest.hpp"
#include "ops/moe/problem.hpp"

namespace estoc::detail {
namespace {

class CpuSort final : public StreamingKernel<SortProblem> {
 public:
  CpuSort() : StreamingKernel("cpu_sort_by_expert", Device::Kind::cpu, "A counting sort, of any strides") {}

  void run(const SortProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    const Slots& slots = problem.slots;
    const auto for_each_slot = [&](auto visit) {
      for (std::int64_t token = 0; token < slots.tokens; ++token) {
        for (std::int64_t j = 0; j < slots.k; ++j) visit(token, j, slots.expert_of(token, j));
      }
    };
    std::vector<std::int32_t> next_rows(slots.experts + 1);
    for_each_slot(
        [&](std::int64_t /*token*/, std::int64_t /*j*/, int expert) { next_rows[expert + 1] += expert >= 0; });
    std::partial_sum(next_rows.begin(), next_rows.end(), next_rows.begin());
    for (std::int64_t expert = 0; expert < slots.experts; ++expert) {
      problem.ends.at<std::int32_t>(0, 0, expert) = next_rows[expert + 1];
    }
    for (std::int64_t row = next_rows.back(); row < slots.count(); ++row)
      problem.tokens.at<std::int32_t>(0, 0, row) = -1;
    for_each_slot([&](std::int64_t token, std::int64_t j, int expert) {
      const std::int32_t row = problem.positions.at<std::int32_t>(0, token, j) = expert < 0 ? -1 : next_rows[expert]++;
      if (row >= 0) problem.tokens.at<std::int32_t>(0, 0, row) = static_cast<std::int32_t>(token);
    });
  }
};

}  // namespace

void add_cpu_sort(Manifest& manifest) { manifest.add<CpuSort>(); }

}  // namespace estoc::detail
