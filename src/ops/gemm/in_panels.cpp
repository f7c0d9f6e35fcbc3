#include "ops/gemm/in_panels.hpp"

#include <algorithm>

#include "ops/gemm/panels.hpp"

namespace estoc::detail {
namespace {

/// Panels about which every kernel gives the same answers.
struct AlikePanels {
  GemmProblem first;
  PlanKey key;
  std::int64_t count = 1;
};

/// Besides the last being narrower, panels may differ in how they are aligned, and in where they cut blocks of scales.
std::vector<AlikePanels> kinds_of_panels(const GemmProblem& problem) {
  const Panels panels(problem);
  std::vector<AlikePanels> kinds;
  PlanKey key;
  for (std::int64_t index = 0; index < panels.count(); ++index) {
    const GemmProblem panel = panels[index];
    key.clear();
    panel.write_key(key);
    const auto known = std::ranges::find(kinds, key, &AlikePanels::key);
    if (known == kinds.end()) {
      kinds.push_back({panel, key});
    } else {
      ++known->count;
    }
  }
  return kinds;
}

}  // namespace

InPanels::InPanels(const Kernel<GemmProblem>& kernel, Copies copies)
    : Kernel(kernel.info().name, kernel.info().device, {}, kernel.family(), std::string(kernel.suffix()) + "/panels"),
      kernel_(kernel),
      copies_(copies) {}

/// SwiGLU pairs columns of different panels, so it and FP8 outputs are left to then_finish.cpp's wrapper around this.
bool InPanels::considers(const GemmProblem& problem) const {
  if (!copies_(problem) || problem.gated_or_quantized()) return false;
  const Panels panels(problem);
  return panels.count() > 1 && kernel_.considers(panels[0]);
}

std::string InPanels::refusal(const GemmProblem& problem) const {
  // Most kernels refuse the first, which spares sorting the others.
  if (std::string reason = kernel_.refusal(Panels(problem)[0]); !reason.empty()) return reason;
  for (const AlikePanels& kind : kinds_of_panels(problem)) {
    if (std::string reason = kernel_.refusal(kind.first); !reason.empty()) return reason;
  }
  return {};
}

/// The schedules that suit every panel. Each kernel offers at least the one that does not divide K.
std::vector<Offer> InPanels::offers(const GemmProblem& problem) const {
  std::vector<Offer> all;
  for (const Offer& offer : kernel_.offers(Panels(problem)[0])) all.push_back({offer.schedule});
  for (const AlikePanels& kind : kinds_of_panels(problem)) {
    const std::vector<Offer> own = kernel_.offers(kind.first);
    const auto own_like = [&](const Offer& sum) { return std::ranges::find(own, sum.schedule, &Offer::schedule); };
    std::erase_if(all, [&](const Offer& sum) { return own_like(sum) == own.end(); });
    for (Offer& sum : all) {
      const Offer& one = *own_like(sum);
      sum.microseconds += static_cast<double>(kind.count) * one.microseconds;
      sum.workspace_bytes = max(sum.workspace_bytes, one.workspace_bytes);
    }
  }
  return all;
}

void InPanels::run(const GemmProblem& problem, const Schedule& schedule, const Resources& resources) const {
  const Panels panels(problem);
  for (std::int64_t index = 0; index < panels.count(); ++index) kernel_.run(panels[index], schedule, resources);
}

std::string InPanels::workspace_need(const GemmProblem& problem) const {
  return kernel_.workspace_need(Panels(problem)[0]);
}

}  // namespace estoc::detail
