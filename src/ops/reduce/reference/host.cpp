// The definition of a reduction, on the host: one loop for each output.
#include <memory>

#include "core/manifest.hpp"
#include "cpu/threads.hpp"
#include "ops/reduce/reference/definition.hpp"

namespace estoc::detail {
namespace {

class ReferenceReduce final : public StreamingKernel<ReduceProblem> {
 public:
  ReferenceReduce()
      : StreamingKernel("reference_reduce_cpu", Device::Kind::cpu, "Any problem, term by term in FP64",
                        Family::reference) {}

  void run(const ReduceProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    constexpr std::int64_t terms_worth_a_thread = 4096;
    const std::int64_t outputs = problem.kept.count;
    const std::int64_t shares = min(outputs, outputs * problem.reduced.count / terms_worth_a_thread);
    visit_reference_reducer(problem, [&](const auto& reducer) {
      cpu::share_out(outputs, cpu::thread_count(problem.limits.max_threads, shares),
                     [&](std::int64_t output, int /*thread*/) {
                       const OutputPlace place = problem.kept.place_of(output);
                       write_result(problem, place, reducer.result(combine_terms(problem, reducer, place, 0, 1)));
                     });
    });
  }
};

}  // namespace

void add_cpu_reference_reduce(Manifest& manifest) { manifest.add<ReferenceReduce>(); }

}  // namespace estoc::detail
