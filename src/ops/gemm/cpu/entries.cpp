// The CPU's GEMM entries in the manifest: each path, for each vector unit.
#include <estoc/numeric/arithmetic.hpp>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "cpu/parts.hpp"
#include "cpu/target.hpp"
#include "ops/gemm/cpu/drivers.hpp"
#include "ops/gemm/kernel.hpp"

namespace estoc::detail {
namespace cpu {
namespace {

// What reading an element costs on each path, in multiply-adds.
constexpr double packed_reading_cost = 12;

double few_rows_reading_cost(const GemmProblem& problem) {
  // Past the dot products' rows, each row of the large operand takes some setting up, which short rows do not repay.
  return min(problem.m, problem.n) > most_dot_rows && max(problem.m, problem.n) < 64 ? 24 : 6;
}

/// A problem for each group that has anything to write.
std::vector<GemmProblem> dense_problems(const GemmProblem& grouped) {
  const std::vector<Part> parts = parts_of(grouped.grouping, grouped.layers(), grouped.m);
  std::vector<GemmProblem> problems;
  problems.reserve(parts.size());
  for (const auto& [group, rows] : parts) {
    const Grouping& ends = grouped.grouping;
    const Range depth =
        ends.along_k() ? grouped.depth_between(group == 0 ? 0 : ends[group - 1], ends[group]) : Range{0, grouped.k};
    // An empty sum reads nothing, and its start might lie past the end of A and B.
    const std::int64_t first_k = depth.size() == 0 ? 0 : depth.begin;
    GemmProblem& dense = problems.emplace_back(grouped);
    dense.grouping = {};
    dense.batches = 1;
    dense.m = rows.size();
    dense.k = depth.size();
    dense.a = starting_at(grouped.a, group, rows.begin, first_k);
    dense.b = starting_at(grouped.b, group, first_k, 0);
    for (Matrix* matrix : {&dense.c, &dense.bias, &dense.d}) *matrix = starting_at(*matrix, group, rows.begin, 0);
  }
  return problems;
}

/// For cores that do two vectors of multiply-adds a cycle at 3 GHz.
std::vector<Offer> offers_for(std::span<const GemmProblem> problems, const Routines& routines, double reading_cost) {
  double cycles = 0;
  for (const GemmProblem& problem : problems) {
    const auto m = static_cast<double>(problem.m);
    const auto n = static_cast<double>(problem.n);
    const auto layers = static_cast<double>(problem.layers());
    const double depth = static_cast<double>(problem.k) * (problem.grouping.along_k() ? 1 : layers) + 8 * layers;
    const std::int64_t width = problem.has_f64() ? routines.f64.tile_columns : routines.f32.tile_columns;
    cycles += depth * (m * n + reading_cost * (m + n)) / static_cast<double>(width);
  }
  return {{.microseconds = 0.2 + cycles / (3e3 * useful_threads(problems))}};
}

void run_alone(const GemmProblem& problem, const Routines& routines, decltype(packed_job)& path) {
  run_jobs({&problem, 1}, [&](const GemmProblem& dense, int threads) { return path(dense, routines, threads); });
}

/// Each dense problem takes the path that the planner would give it alone.
void run_together(std::span<const GemmProblem> problems, const Routines& routines) {
  run_jobs(problems, [&](const GemmProblem& dense, int threads) {
    const bool few = min(dense.m, dense.n) <= most_few_rows && few_rows_reading_cost(dense) < packed_reading_cost &&
                     few_rows_refusal(dense, routines).empty();
    return (few ? few_rows_job : packed_job)(dense, routines, threads);
  });
}

class PackedKernel final : public TargetKernel<GemmKernel> {
 public:
  explicit PackedKernel(const Target& target)
      : TargetKernel(target, "packed",
                     message("Any types, strides, scales and groups, packed for ",
                             Dims{target.routines.f32.tile_rows, target.routines.f32.tile_columns},
                             " tiles, or half as wide in f64")) {}

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    return offers_for({&problem, 1}, routines(), packed_reading_cost);
  }

  void run(const GemmProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    if (problem.grouping.present()) return run_together(dense_problems(problem), routines());
    run_alone(problem, routines(), packed_job);
  }
};

class FewRowsKernel final : public TargetKernel<GemmKernel> {
 public:
  explicit FewRowsKernel(const Target& target)
      : TargetKernel(target, "few_rows", "A few rows or columns; the large operand is read where it lies") {}

  [[nodiscard]] std::string refusal(const GemmProblem& problem) const override {
    if (problem.grouping.present()) return "the problem is grouped";
    const std::string reason = TargetKernel::refusal(problem);
    return reason.empty() ? few_rows_refusal(problem, routines()) : reason;
  }

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    return offers_for({&problem, 1}, routines(), few_rows_reading_cost(problem));
  }

  void run(const GemmProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    run_alone(problem, routines(), few_rows_job);
  }
};

class ListKernel final : public TargetKernel<Kernel<GemmList>> {
 public:
  explicit ListKernel(const Target& target)
      : TargetKernel(target, "list", "Any problems, each on the path that suits its size") {}

  [[nodiscard]] std::vector<Offer> offers(const GemmList& list) const override {
    return offers_for(list.problems, routines(), packed_reading_cost);
  }

  void run(const GemmList& list, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    run_together(list.problems, routines());
  }
};

}  // namespace
}  // namespace cpu

void add_cpu_gemm(Manifest& manifest) {
  for (const cpu::Target& target : cpu::targets) {
    manifest.add<cpu::PackedKernel>(target);
    manifest.add<cpu::FewRowsKernel>(target);
    manifest.add<cpu::ListKernel>(target);
  }
}

}  // namespace estoc::detail
