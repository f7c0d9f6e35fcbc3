// Prepacking and 2:4 compression on the host, a row at a time.
#include <algorithm>
#include <vector>

#include "core/manifest.hpp"
#include "cpu/threads.hpp"
#include "ops/prepack/reference/definition.hpp"
#include "ops/prepack/reference/sparse_run.hpp"

namespace estoc::detail {
namespace {

class ReferencePrepack final : public StreamingKernel<PrepackProblem> {
 public:
  ReferencePrepack()
      : StreamingKernel("reference_prepack_cpu", Device::Kind::cpu, "Any weight, code by code", Family::reference) {}

  void run(const PrepackProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    const std::int64_t lines = problem.batches * problem.rows;
    cpu::share_out(lines, cpu::thread_count(problem.limits.max_threads, lines), [&](std::int64_t line, int /*thread*/) {
      const std::int64_t batch = line / problem.rows;
      const std::int64_t row = line % problem.rows;
      RowPrepacker(problem, batch, row).run();
      for (std::int64_t run = 0; run < problem.row_bytes() / 16; ++run) prepack_run(problem, batch, row, run);
    });
  }
};

class ReferenceSparsify final : public StreamingKernel<SparsifyProblem> {
 public:
  ReferenceSparsify()
      : StreamingKernel("reference_sparsify_cpu", Device::Kind::cpu, "Any weight, element by element",
                        Family::reference) {}

  void run(const SparsifyProblem& problem, const Schedule& /*schedule*/,
           const Resources& /*resources*/) const override {
    size_of(problem.dense.values.type) == 1 ? run_on<SparseRun<std::uint8_t>>(problem)
                                            : run_on<SparseRun<std::uint16_t>>(problem);
  }

 private:
  template <class Run>
  static void run_on(const SparsifyProblem& problem) {
    const std::int64_t lines = problem.batches * problem.rows;
    const int threads = cpu::thread_count(problem.limits.max_threads, lines);
    const auto for_each_run = [&](auto visit) {
      cpu::share_out(lines, threads, [&](std::int64_t line, int thread) {
        for (std::int64_t run = 0; run * metadata_depth < problem.columns; ++run) {
          visit(Run(problem, line / problem.rows, line % problem.rows, run), static_cast<std::size_t>(thread));
        }
      });
    };
    if (problem.work == SparsifyProblem::Work::compress) {
      std::vector<std::uint64_t> firsts(static_cast<std::size_t>(threads), Run::no_offence);
      for_each_run([&](const Run& run, std::size_t thread) {
        if (const std::uint64_t offence = run.offence(); offence < firsts[thread]) firsts[thread] = offence;
      });
      require_no_offence(problem, std::ranges::min(firsts));
    }
    for_each_run([](const Run& run, std::size_t /*thread*/) { run.write(); });
  }
};

}  // namespace

void add_cpu_prepack(Manifest& manifest) {
  manifest.add<ReferencePrepack>();
  manifest.add<ReferenceSparsify>();
}

}  // namespace estoc::detail
