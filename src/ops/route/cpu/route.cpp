// The router on the host, where a token's team is one thread.
#include <vector>

#include "core/manifest.hpp"
#include "cpu/threads.hpp"
#include "ops/route/definition.hpp"

namespace estoc::detail {
namespace {

struct OneThread {
  static constexpr int lanes = 1;

  static int lane() { return 0; }
  static void sync() {}
  static auto largest(auto value) { return value; }
  static int least(int value) { return value; }
  static auto sum(auto value) { return value; }
};

template <class Real>
class CpuRoute final : public StreamingKernel<RouteProblem> {
 public:
  CpuRoute(const char* name, const char* description, Family family)
      : StreamingKernel(name, Device::Kind::cpu, description, family) {}

  void run(const RouteProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    using Scratch = RouteScratch<Real>;
    constexpr std::int64_t comparisons_worth_a_thread = 1 << 15;
    const std::int64_t tokens_worth_a_thread = ceil_div(comparisons_worth_a_thread, problem.experts * (problem.k + 1));
    const int threads = cpu::thread_count(problem.limits.max_threads, problem.tokens / tokens_worth_a_thread);
    // Threads that shared a cache line would take it from each other at every token.
    constexpr std::size_t line_bytes = 128;
    const std::size_t own_bytes = Scratch::bytes(problem) + line_bytes;
    std::vector<std::byte> memory(threads * own_bytes);
    cpu::share_out(problem.tokens, threads, [&](std::int64_t token, int thread) {
      TokenRouter<Real, OneThread>(problem, token, Scratch::in(problem, &memory[thread * own_bytes]), {}).run();
    });
  }
};

}  // namespace

void add_cpu_route(Manifest& manifest) {
  manifest.add<CpuRoute<float>>("cpu_route", "Any types and strides, a token at a time", Family::tuned);
  manifest.add<CpuRoute<double>>("reference_route_cpu", "Any problem, in FP64", Family::reference);
}

}  // namespace estoc::detail
