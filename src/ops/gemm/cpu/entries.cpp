// The CPU's GEMM entries in the manifest: each path, for each vector unit.
#include <estoc/buffer.hpp>
#include <estoc/numeric/arithmetic.hpp>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "cpu/parts.hpp"
#include "cpu/target.hpp"
#include "ops/gemm/cpu/drivers.hpp"
#include "ops/gemm/cpu/split_k.hpp"
#include "ops/gemm/kernel.hpp"

namespace estoc::detail {
namespace cpu {
namespace {

using MakeJob = decltype(&packed_job);

/// A way to multiply dense problems.
struct Path {
  const char* name;
  const char* description;
  decltype(few_rows_refusal)* refusal;
  decltype(packed_cycles)* cycles;
  MakeJob job;
};

constexpr Path few_rows{"few_rows", "A few rows or columns; the large operand is read where it lies", few_rows_refusal,
                        few_rows_cycles, few_rows_job};
constexpr Path unpacked{"unpacked", "Tiny or thin matrices with no scales, many batches at a time, read where they lie",
                        unpacked_refusal, unpacked_cycles, unpacked_job};

/// The path that the planner would give a dense problem alone.
MakeJob cheapest_path(const GemmProblem& problem, const Routines& routines) {
  MakeJob job = packed_job;
  double least = packed_cycles(problem, routines);
  for (const Path& path : {few_rows, unpacked}) {
    if (!path.refusal(problem, routines).empty()) continue;
    if (const double cycles = path.cycles(problem, routines); cycles < least) {
      least = cycles;
      job = path.job;
    }
  }
  return job;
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

/// For cores at 3 GHz.
std::vector<Offer> offers_for(std::span<const GemmProblem> problems, const Routines& routines,
                              decltype(packed_cycles)& cycles_of) {
  double cycles = 0;
  for (const GemmProblem& problem : problems) {
    cycles += cycles_of(problem, routines) * static_cast<double>(problem.grouping.along_k() ? 1 : problem.layers());
  }
  return {{.microseconds = 0.2 + cycles / (3e3 * useful_threads(problems))}};
}

/// With no `job`, each problem takes its cheapest path.
void run_dense(std::span<const GemmProblem> problems, const Routines& routines, MakeJob job = nullptr) {
  const auto chosen = [&](MakeJob given, const GemmProblem& problem) {
    return given != nullptr ? given : cheapest_path(problem, routines);
  };
  const auto run = [&](std::span<const GemmProblem> some, MakeJob given) {
    run_jobs(some, [&](const GemmProblem& problem, int threads) {
      return chosen(given, problem)(problem, routines, threads);
    });
  };
  std::size_t bytes = 0;
  for (const GemmProblem& problem : problems) bytes = max(bytes, split_k_bytes(problem));
  if (bytes == 0) return run(problems, job);

  const Buffer partials(Device::cpu(), bytes);
  std::vector<GemmProblem> whole;
  for (const GemmProblem& problem : problems) {
    if (split_k_bytes(problem) == 0) {
      whole.push_back(problem);
    } else {
      run(slices_of(problem, partials.data()), chosen(job, problem));
      run(sums_of_slices(problem, partials.data()), nullptr);
    }
  }
  run(whole, job);
}

/// The vector routines widen codes themselves.
class VectorGemm : public GemmKernel {
 public:
  using GemmKernel::GemmKernel;

 protected:
  [[nodiscard]] bool takes_operands_of(const GemmProblem& problem) const override { return !problem.needs_preparing(); }
};

class PackedKernel final : public TargetKernel<VectorGemm> {
 public:
  explicit PackedKernel(const Target& target)
      : TargetKernel(target, "packed",
                     message("Any types, strides, scales and groups, packed for ",
                             Dims{target.routines.f32.tile_rows, target.routines.f32.tile_columns},
                             " tiles, or half as wide in f64")) {}

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    return offers_for({&problem, 1}, routines(), packed_cycles);
  }

  void run(const GemmProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    if (problem.grouping.present()) return run_dense(dense_problems(problem), routines());
    run_dense({&problem, 1}, routines(), packed_job);
  }
};

class DenseKernel final : public TargetKernel<VectorGemm> {
 public:
  DenseKernel(const Target& target, const Path& path)
      : TargetKernel(target, path.name, path.description), path_(path) {}

  [[nodiscard]] std::string refusal(const GemmProblem& problem) const override {
    if (problem.grouping.present()) return "the problem is grouped";
    const std::string reason = TargetKernel::refusal(problem);
    return reason.empty() ? path_.refusal(problem, routines()) : reason;
  }

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    return offers_for({&problem, 1}, routines(), *path_.cycles);
  }

  void run(const GemmProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    run_dense({&problem, 1}, routines(), path_.job);
  }

 private:
  Path path_;
};

class ListKernel final : public TargetKernel<Kernel<GemmList>> {
 public:
  explicit ListKernel(const Target& target)
      : TargetKernel(target, "list", "Any problems, each on the path that suits its size") {}

  [[nodiscard]] std::vector<Offer> offers(const GemmList& list) const override {
    return offers_for(list.problems, routines(), packed_cycles);
  }

  void run(const GemmList& list, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    run_dense(list.problems, routines());
  }
};

}  // namespace
}  // namespace cpu

void add_cpu_gemm(Manifest& manifest) {
  for (const cpu::Target& target : cpu::targets) {
    manifest.add<cpu::PackedKernel>(target);
    manifest.add<cpu::DenseKernel>(target, cpu::few_rows);
    manifest.add<cpu::DenseKernel>(target, cpu::unpacked);
    manifest.add<cpu::ListKernel>(target);
  }
}

}  // namespace estoc::detail
