#include "ops/conv/cuda/gpu_conv.hpp"

#include "ops/conv/phases.hpp"

namespace estoc::detail {
namespace {

std::int64_t phase_count(const ConvProblem& problem) {
  std::int64_t phases = 1;
  for (const ConvAxis& axis : problem.axes) {
    if (problem.pass == ConvPass::input_gradient) phases *= min(axis.stride, axis.input);
  }
  return phases;
}

/// Offsets in memory have 64 bits, but positions and the indices of the matrices have 32.
std::string size_refusal(const ConvProblem& problem) {
  constexpr std::int64_t farthest = 1 << 28, longest = INT32_MAX - 4096, most_phases = 1024;
  for (const ConvAxis& axis : problem.axes) {
    const std::int64_t span = std::abs(axis.padding) + max(axis.input, axis.reach(axis.output));
    if (span > farthest) return message("an axis spans ", span, " with its padding, but the most is ", farthest);
  }
  const std::int64_t pixels = max(problem.input_pixels(), problem.output_pixels());
  if (pixels > longest) return message("a tensor has ", pixels, " pixels, but the most is ", longest);
  const std::int64_t lines = problem.groups * problem.taps() * round_up(max(problem.channels, problem.filters), 128);
  if (lines > longest) return message("the taps and channels come to ", lines, ", but the most is ", longest);
  const std::int64_t phases = phase_count(problem);
  return phases > most_phases ? message("the strides make ", phases, " phases, but the most is ", most_phases) : "";
}

}  // namespace

void GpuConv::walk(ConvProblem problem, ConvQueue& queue, const std::function<void(const ConvProblem&)>& visit) const {
  const bool has_terms = problem.products() > 0 && problem.input_pixels() > 0;
  if (has_terms) copy_operands(problem, queue);
  for_each_phase(problem, [&](const ConvProblem& phase) {
    if (!has_terms || phase.taps() == 0) return queue.store_empty_sums(phase);
    visit(phase);
  });
}

std::string GpuConv::refusal(const ConvProblem& problem) const {
  std::string reason = size_refusal(problem);
  if (!reason.empty()) return reason;
  ConvQueue queue(problem);
  walk(problem, queue, [&](const ConvProblem& phase) {
    if (reason.empty()) reason = phase_refusal(phase);
  });
  return reason;
}

std::vector<Offer> GpuConv::offers(const ConvProblem& problem) const {
  std::vector<Schedule> all{{}};
  if (ConvQueue queue(problem); phase_count(problem) == 1) {
    walk(problem, queue, [&](const ConvProblem& phase) { all = schedules(phase); });
  }
  std::vector<Offer> offers;
  for (const Schedule& schedule : all) {
    ConvQueue queue(problem);
    walk(problem, queue, [&](const ConvProblem& phase) { queue_phase(phase, schedule, queue); });
    offers.push_back(queue.offer(schedule));
  }
  return offers;
}

void GpuConv::run(const ConvProblem& problem, const Schedule& schedule, const Resources& resources) const {
  ConvQueue queue(problem, &resources);
  walk(problem, queue, [&](const ConvProblem& phase) { queue_phase(phase, schedule, queue); });
}

}  // namespace estoc::detail
