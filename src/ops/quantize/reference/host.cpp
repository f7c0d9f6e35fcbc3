// The definitions of quantising and dequantising, on the host. Everything else is checked against them.
#include "core/manifest.hpp"
#include "cpu/threads.hpp"
#include "ops/quantize/reference/block.hpp"

namespace estoc::detail {
namespace {

class ReferenceQuantize final : public StreamingKernel<QuantizeProblem> {
 public:
  ReferenceQuantize()
      : StreamingKernel("reference_quantize_cpu", Device::Kind::cpu, "Any problem, element by element",
                        Family::reference) {}

  void run(const QuantizeProblem& problem, const Schedule& /*schedule*/,
           const Resources& /*resources*/) const override {
    for_each_step(problem, run_step);
  }

 private:
  static void run_step(const QuantizeProblem& problem, QuantizeStep step) {
    const std::int64_t down = problem.out.rows.count(problem.rows);
    const std::int64_t across = problem.out.columns.count(problem.columns);
    const std::int64_t blocks = problem.batches * down * across;
    cpu::share_out(blocks, cpu::thread_count(problem.limits.max_threads, blocks),
                   [&](std::int64_t block, int /*thread*/) {
                     quantize_block(problem, step, block / across / down, {block / across % down, block % across}, {},
                                    [](const Reach& reach) { return reach; });
                   });
  }
};

class ReferenceDequantize final : public StreamingKernel<DequantizeProblem> {
 public:
  ReferenceDequantize()
      : StreamingKernel("reference_dequantize_cpu", Device::Kind::cpu, "Any problem, element by element",
                        Family::reference) {}

  void run(const DequantizeProblem& problem, const Schedule& /*schedule*/,
           const Resources& /*resources*/) const override {
    const std::int64_t lines = problem.batches * problem.rows;
    cpu::share_out(lines, cpu::thread_count(problem.limits.max_threads, lines), [&](std::int64_t line, int /*thread*/) {
      const std::int64_t batch = line / problem.rows;
      const std::int64_t i = line % problem.rows;
      for (std::int64_t j = 0; j < problem.columns; ++j) {
        store(problem.out, batch, i, j, value_of<float>(problem.x, batch, i, j));
      }
    });
  }
};

}  // namespace

void add_cpu_reference_quantize(Manifest& manifest) {
  manifest.add<ReferenceQuantize>();
  manifest.add<ReferenceDequantize>();
}

}  // namespace estoc::detail
