#include "bench/moe_trial.hpp"

#include <memory>

#include <estoc/moe.hpp>

#include "bench/moe_operands.hpp"
#include "bench/sweep.hpp"

namespace estoc::cli {
namespace {

struct MoeCall {
  BenchDevice* device;
  std::shared_ptr<const MoeOperands> operands;
  MoeOptions settings;

  [[nodiscard]] std::vector<Candidate> candidates() const {
    const auto& [x, gate_up, down, ids, weights, y] = (*operands)[0];
    return moe_candidates(x, gate_up.operand(), down.operand(), ids, weights, y.view(), settings);
  }

  /// With a workspace for this candidate, which keeps allocations out of the graph that is timed.
  [[nodiscard]] Provider provider(const Candidate& candidate, const std::string& kernel = {}) const {
    MoeOptions options = settings;
    options.kernel = kernel;
    options.workspace = std::span(device->take(candidate.workspace_bytes), candidate.workspace_bytes);
    Provider made{.call = [all = operands, options](int copy) {
      const auto& [x, gate_up, down, ids, weights, y] = (*all)[copy];
      moe(x, gate_up.operand(), down.operand(), ids, weights, y.view(), options);
    }};
    operands->judge(made);
    return running(candidate, made);
  }
};

/// No line of a tuning table holds a layer, so it has no `estoc-tuned` and nothing to save.
Trial moe_trial(BenchDevice& device, const MoeShape& shape, const ProviderOptions& asked) {
  MoeCall call{&device, std::make_shared<const MoeOperands>(device, shape), {}};
  call.settings.stream = device.stream();
  call.settings.max_threads = asked.threads;
  if (shape.quantizes() != is_fp8((*call.operands)[0].down.data.dtype())) call.settings.quantize_a = shape.quantizes();
  Trial trial{.load = call.operands->load()};
  trial.add("estoc", Role::estoc, [&] { return call.provider(call.candidates().at(0)); });
  if (!asked.sweep) return trial;
  for (const Candidate& candidate : candidates_to_sweep(call.candidates(), asked)) {
    trial.add("estoc:" + candidate.name, Role::candidate, [&] { return call.provider(candidate, candidate.name); });
  }
  return trial;
}

}  // namespace

Case moe_case(const MoeShape& shape, std::string_view type) {
  return labelled(
      {.name = shape.name(),
       .type = std::string(type),
       .prepare = [=](BenchDevice& device, const ProviderOptions& asked) { return moe_trial(device, shape, asked); }},
      std::to_string(shape.busy));
}

}  // namespace estoc::cli
