// The weighted sum of each token's rows, on the host.
#include <array>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "core/row_check.hpp"
#include "cpu/region.hpp"
#include "cpu/threads.hpp"
#include "ops/moe/problem.hpp"

namespace estoc::detail {
namespace {

void require_valid_positions(const CombineProblem& problem) {
  for (std::int64_t token = 0; token < problem.tokens; ++token) {
    for (std::int64_t j = 0; j < problem.k; ++j) {
      const std::int64_t number = load_index(problem.positions, 0, token, j);
      if (number == problem.row_of(token, j)) continue;
      fail_for_row("combine", message("positions[", token, ", ", j, ']'), number, problem.row_count);
    }
  }
}

/// Conversions have no branches, so the compiler vectorises these loops.
void combine_line(const CombineProblem& problem, std::int64_t token, std::int64_t left) {
  const std::int64_t columns = min(problem.columns - left, cpu::most_line);
  std::array<float, cpu::most_line> sums{};
  for (std::int64_t j = 0; j < problem.k; ++j) {
    const std::int64_t row = problem.row_of(token, j);
    if (row < 0) continue;
    const float weight = problem.weight_of(token, j);
    visit_float_type(problem.rows.type, [&]<class T>(T) {
      const T* const terms = &problem.rows.at<T>(0, row, left);
      const std::int64_t stride = problem.rows.column_stride;
      for (std::int64_t i = 0; i < columns; ++i) sums[i] += weight * static_cast<float>(terms[i * stride]);
    });
  }
  visit_float_type(problem.y.type, [&]<class T>(T) {
    T* const results = &problem.y.at<T>(0, token, left);
    const std::int64_t stride = problem.y.column_stride;
    for (std::int64_t i = 0; i < columns; ++i) results[i * stride] = static_cast<T>(sums[i]);
  });
}

class CpuCombine final : public StreamingKernel<CombineProblem> {
 public:
  CpuCombine() : StreamingKernel("cpu_combine", Device::Kind::cpu, "Any types and strides, a line at a time") {}

  void run(const CombineProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    require_valid_positions(problem);
    const std::int64_t across = ceil_div(problem.columns, cpu::most_line);
    constexpr double bytes_worth_a_thread = 1 << 17;
    const int threads = cpu::thread_count(problem.limits.max_threads,
                                          static_cast<std::int64_t>(problem.bytes() / bytes_worth_a_thread));
    cpu::share_out(problem.tokens * across, threads, [&](std::int64_t line, int /*thread*/) {
      combine_line(problem, line / across, line % across * cpu::most_line);
    });
  }
};

}  // namespace

void add_cpu_combine(Manifest& manifest) { manifest.add<CpuCombine>(); }

}  // namespace estoc::detail
