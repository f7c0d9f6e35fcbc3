// Planning a product without running it: its candidates, its line in a tuning table, and `GemmPlan`.
#include <estoc/grouped_gemm.hpp>

#include "core/record_choice.hpp"
#include "ops/contraction/matmul.hpp"
#include "ops/contraction/plan.hpp"
#include "ops/gemm/call.hpp"

namespace estoc {

using detail::CallOptions;
using detail::checked_gemm;
using detail::checked_matmul;
using detail::ContractionPlan;
using detail::GemmProblem;
using detail::is_one_gemm;

std::vector<GemmCandidate> gemm_candidates(Operand a, Operand b, Operand d, const GemmOptions& options) {
  CallOptions common = CallOptions::of("gemm", options);
  common.tuning = nullptr;  // This list is always in the cost model's order. `GemmPlan::choice` shows a table's choice.
  if (is_one_gemm(a, b, d)) return detail::candidates(checked_gemm("gemm", a, b, d, options), common);
  return detail::contraction_candidates(checked_matmul(a, b, d, options), common);
}

std::vector<GemmCandidate> grouped_gemm_candidates(Operand a, Operand b, Operand d, const Groups& groups,
                                                   const GemmOptions& options) {
  constexpr std::string_view call = "grouped_gemm";
  return detail::candidates(checked_gemm(call, a, b, d, options, &groups), CallOptions::of(call, options));
}

void TuningTable::record(Operand a, Operand b, Operand d, const GemmOptions& options, double microseconds) {
  const CallOptions common = CallOptions::of("gemm", options);
  if (is_one_gemm(a, b, d)) {
    return detail::record_choice(*this, checked_gemm("gemm", a, b, d, options), common, "d", d.data(), microseconds);
  }
  detail::record_contraction(*this, checked_matmul(a, b, d, options), common, "d", d.data(), microseconds);
}

struct GemmPlan::State {
  GemmProblem problem;
  GemmOptions options;
  bool empty = false;
  const detail::gpu::Context* context = nullptr;
  detail::Choice<GemmProblem> choice;
  GemmCandidate description;
  // If these are present, `problem` has only the device and the options, and there is no `choice`.
  std::optional<detail::Contraction> contraction;
  std::optional<ContractionPlan> steps;
};

GemmPlan::GemmPlan(Operand a, Operand b, Operand d, const GemmOptions& options) {
  State state{.options = options};
  state.options.tuning = nullptr;  // The table need not outlive the plan.
  if (!is_one_gemm(a, b, d)) state.contraction = checked_matmul(a, b, d, options);
  state.problem = state.contraction ? state.contraction->operands : checked_gemm("gemm", a, b, d, options);
  state.empty = d.data().empty();
  if (!state.empty) {
    const CallOptions common = CallOptions::of("gemm", options);
    if (state.contraction) {
      state.description = state.steps.emplace(*state.contraction, common).describe();
    } else {
      state.choice = detail::plan(state.problem, common);
      state.description = state.choice.describe();
    }
    state.context = detail::gpu::DeviceScope(state.problem.device).context();
  }
  state_ = std::make_shared<const State>(std::move(state));
}

void GemmPlan::run() const { run(state_->options.stream); }

void GemmPlan::run(Stream stream) const {
  const GemmProblem& problem = state_->problem;
  if (state_->empty) return;
  CallOptions options = CallOptions::of("gemm", state_->options);
  options.stream = stream;
  const detail::gpu::DeviceScope current(problem.device);
  // A schedule and its scratch memory suit one context's SMs.
  if (current.context() != state_->context) {
    if (state_->contraction) return ContractionPlan(*state_->contraction, options).run(options.for_launch());
    return detail::dispatch(problem, options);
  }
  state_->steps ? state_->steps->run(options.for_launch()) : state_->choice.launch(problem, options.for_launch());
}

const GemmCandidate& GemmPlan::choice() const { return state_->description; }

}  // namespace estoc
