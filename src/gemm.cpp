// Check, plan, launch.
#include <estoc/gemm.hpp>

#include <cstdint>

#include "cuda/backend.hpp"
#include "gemm_check.hpp"
#include "message.hpp"
#include "planner.hpp"

namespace estoc {
namespace {

std::byte* aligned_workspace(const GemmOptions& options) {
  if (!options.workspace) return nullptr;
  std::byte* const start = options.workspace->data();
  return start + -reinterpret_cast<std::uintptr_t>(start) % detail::workspace_alignment;
}

/// Returns false, having queued nothing, if the pool cannot supply the scratch memory.
bool try_launch(const detail::GemmProblem& problem, const detail::Choice& choice, detail::Resources resources) {
  std::optional<detail::gpu::DeviceScope> current;
  std::optional<detail::gpu::Scratch> scratch;
  if (problem.device.kind == Device::Kind::cuda) {
    current.emplace(problem.device.index);
    if (choice.offer.workspace_bytes > 0 && resources.workspace == nullptr) {
      resources.workspace =
          scratch.emplace(problem.device.index, choice.offer.workspace_bytes, resources.stream).data();
      if (resources.workspace == nullptr) return false;
    }
  }
  choice.kernel->run(problem, choice.offer.schedule, resources);
  return true;
}

[[noreturn]] void fail_for_scratch(const detail::GemmProblem& problem, const detail::Choice& choice) {
  detail::fail<Error::Kind::device>("gemm: ", choice.describe().name, " needs ", choice.offer.workspace_bytes,
                                    " bytes of scratch memory, but ", problem.device, " has fewer free");
}

}  // namespace

void gemm(Operand a, Operand b, Operand d, const GemmOptions& options) {
  const detail::GemmProblem problem = detail::checked_gemm(a, b, d, options);
  if (problem.empty()) return;
  const detail::Choice choice = detail::plan(problem, options);
  if (try_launch(problem, choice, {options.stream, aligned_workspace(options)})) return;
  if (options.batch_invariant || !options.kernel.empty()) fail_for_scratch(problem, choice);

  // An operand too large to repack still gets its answer, from a kernel that needs no scratch memory.
  GemmOptions frugal = options;
  frugal.workspace = std::span<std::byte>();
  gemm(a, b, d, frugal);
}

std::vector<GemmCandidate> gemm_candidates(Operand a, Operand b, Operand d, const GemmOptions& options) {
  return detail::candidates(detail::checked_gemm(a, b, d, options), options);
}

struct GemmPlan::State {
  detail::GemmProblem problem;
  detail::Resources resources;
  detail::Choice choice;
  GemmCandidate description;
};

GemmPlan::GemmPlan(Operand a, Operand b, Operand d, const GemmOptions& options) {
  State state{detail::checked_gemm(a, b, d, options), {options.stream, aligned_workspace(options)}};
  if (!state.problem.empty()) {
    state.choice = detail::plan(state.problem, options);
    state.description = state.choice.describe();
  }
  state_ = std::make_shared<const State>(std::move(state));
}

void GemmPlan::run() const { run(state_->resources.stream); }

void GemmPlan::run(Stream stream) const {
  if (state_->problem.empty() || try_launch(state_->problem, state_->choice, {stream, state_->resources.workspace}))
    return;
  fail_for_scratch(state_->problem, state_->choice);
}

const GemmCandidate& GemmPlan::choice() const { return state_->description; }

}  // namespace estoc
