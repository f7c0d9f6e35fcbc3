// Prepacking on the host, a row at a time.
#include "core/manifest.hpp"
#include "cpu/threads.hpp"
#include "ops/prepack/reference/definition.hpp"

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

}  // namespace

void add_cpu_prepack(Manifest& manifest) { manifest.add<ReferencePrepack>(); }

}  // namespace estoc::detail
