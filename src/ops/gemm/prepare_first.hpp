// A kernel can serve a problem whose operand it cannot read, in two steps: the first writes an ordinary operand to
// scratch memory, and the kernel multiplies that.
#pragma once

#include "core/dispatch.hpp"
#include "ops/gemm/problem.hpp"

namespace estoc::detail {

/// K-major matrices whose rows start on 16 bytes, as TMA needs.
inline Matrix take_matrices(WorkspaceArena& arena, DType type, std::int64_t count, std::int64_t rows, std::int64_t k) {
  const std::int64_t pitch = round_up(max(k, 1), 16 / size_of(type));
  return matrix_of(
      {arena.take(count * rows * pitch * size_of(type)), type, {count, rows, k}, {rows * pitch, pitch, 1}, {}});
}

/// `Steps` plans both from a problem: `prepare` runs the first, which moves `bytes`, and `second` is the product.
/// If it has a `finish`, that runs last.
template <class Steps>
class PrepareFirst final : public Kernel<GemmProblem> {
 public:
  explicit PrepareFirst(const Kernel<GemmProblem>& kernel)
      : Kernel(kernel.info().name, kernel.info().device, {}, kernel.family(),
               std::string(kernel.suffix()).append(Steps::suffix)),
        kernel_(kernel) {}

  [[nodiscard]] bool considers(const GemmProblem& problem) const override {
    return Steps::applies(problem) && kernel_.considers(Planned(problem).steps.second);
  }

  [[nodiscard]] std::string refusal(const GemmProblem& problem) const override {
    return kernel_.refusal(Planned(problem).steps.second);
  }

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    const Planned planned(problem);
    std::vector<Offer> all = kernel_.offers(planned.steps.second);
    for (Offer& offer : all) {
      offer.microseconds += streaming_microseconds(problem.device, planned.steps.bytes());
      offer.workspace_bytes += planned.arena.used();
    }
    return all;
  }

  void run(const GemmProblem& problem, const Schedule& schedule, const Resources& resources) const override {
    const Planned planned(problem, resources.workspace);
    planned.steps.prepare(resources.stream);
    kernel_.run(planned.steps.second, schedule, {resources.stream, resources.workspace + planned.arena.used()});
    if constexpr (requires { &Steps::finish; }) planned.steps.finish(resources.stream);
  }

  [[nodiscard]] std::string workspace_need(const GemmProblem& problem) const override {
    return message(Steps::cause, " needs ", offers(problem).front().workspace_bytes, " for this problem");
  }

 private:
  struct Planned {
    /// A kernel's answers depend on an address only modulo 16, so any aligned one can stand for the workspace.
    explicit Planned(const GemmProblem& problem,
                     std::byte* workspace = reinterpret_cast<std::byte*>(workspace_alignment))
        : arena(workspace), steps(problem, arena) {}

    WorkspaceArena arena;
    Steps steps;
  };

  const Kernel<GemmProblem>& kernel_;
};

}  // namespace estoc::detail
