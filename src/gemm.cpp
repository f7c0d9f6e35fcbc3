// Check, plan, launch.
#include <estoc/gemm.hpp>

#include <cstdint>

#include "cuda/backend.hpp"
#include "gemm_check.hpp"
#include "planner.hpp"

namespace estoc {
namespace {

std::byte* aligned_workspace(const GemmOptions& options) {
  if (!options.workspace) return nullptr;
  std::byte* const start = options.workspace->data();
  return start + -reinterpret_cast<std::uintptr_t>(start) % detail::workspace_alignment;
}

void launch(const detail::GemmProblem& problem, const detail::Choice& choice, const detail::Resources& given) {
  const detail::Offer& offer = choice.offer;
  if (problem.device.kind == Device::Kind::cpu) return choice.kernel->run(problem, offer.schedule, given);

  const detail::gpu::DeviceScope current(problem.device.index);
  if (offer.workspace_bytes == 0 || given.workspace != nullptr) {
    return choice.kernel->run(problem, offer.schedule, given);
  }
  const detail::gpu::Scratch scratch(problem.device.index, offer.workspace_bytes, given.stream);
  choice.kernel->run(problem, offer.schedule, {given.stream, scratch.data()});
}

}  // namespace

void gemm(Operand a, Operand b, Operand d, const GemmOptions& options) {
  const detail::GemmProblem problem = detail::checked_gemm(a, b, d, options);
  if (problem.empty()) return;
  launch(problem, detail::plan(problem, options), {options.stream, aligned_workspace(options)});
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
  if (!state_->problem.empty()) launch(state_->problem, state_->choice, {stream, state_->resources.workspace});
}

const GemmCandidate& GemmPlan::choice() const { return state_->description; }

}  // namespace estoc
