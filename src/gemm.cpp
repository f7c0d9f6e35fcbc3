// Check, plan, launch.
#include <estoc/gemm.hpp>

#include "gemm_check.hpp"
#include "launcher.hpp"
#include "planner.hpp"

namespace estoc {

void gemm(Operand a, Operand b, Operand d, const GemmOptions& options) {
  const detail::GemmProblem problem = detail::checked_gemm(a, b, d, options);
  if (!problem.empty()) detail::run_product("gemm", problem, options);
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
  State state{detail::checked_gemm(a, b, d, options), detail::resources_of(options)};
  if (!state.problem.empty()) {
    state.choice = detail::plan("gemm", state.problem, options);
    state.description = state.choice.describe();
  }
  state_ = std::make_shared<const State>(std::move(state));
}

void GemmPlan::run() const { run(state_->resources.stream); }

void GemmPlan::run(Stream stream) const {
  const auto& [problem, resources, choice, description] = *state_;
  if (problem.empty() || detail::try_launch(problem, choice, {stream, resources.workspace})) return;
  detail::fail_for_scratch("gemm", problem.device, choice);
}

const GemmCandidate& GemmPlan::choice() const { return state_->description; }

}  // namespace estoc
