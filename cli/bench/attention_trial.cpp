#include "bench/attention_trial.hpp"

#include <memory>
#include <utility>

#include "bench/attention_operands.hpp"
#include "bench/sweep.hpp"

namespace estoc::cli {
namespace {

struct AttentionCall {
  std::shared_ptr<const AttentionOperands> operands;
  AttentionOptions settings;  // Only its `kernel` is read, since each copy's options hold that copy's page table.

  [[nodiscard]] AttentionArguments arguments(int copy) const {
    AttentionArguments own = (*operands)[copy];
    own.options.kernel = settings.kernel;
    return own;
  }

  [[nodiscard]] std::vector<Candidate> candidates() const { return arguments(0).candidates(); }
  [[nodiscard]] Candidate choice() const { return candidates().at(0); }

  [[nodiscard]] Provider provider() const {
    Provider made{.call = [*this](int copy) { arguments(copy).run(); }};
    operands->judge(made);
    return made;
  }
};

/// No line of a tuning table holds attention, so it has no `estoc-tuned` and nothing to save.
Trial attention_trial(BenchDevice& device, const AttentionShape& shape, const ProviderOptions& asked) {
  const AttentionCall call{std::make_shared<const AttentionOperands>(device, shape, asked.threads), {}};
  Trial trial{.load = call.operands->load()};
  trial.add("estoc", Role::estoc, [&] { return as_planned(call); });
  add_sweep(trial, call, asked);
  return trial;
}

}  // namespace

Case attention_case(const AttentionShape& shape, std::string name) {
  return {.name = std::move(name),
          .type = name_of(shape.type),
          .prepare = [=](BenchDevice& device, const ProviderOptions& asked) {
            return attention_trial(device, shape, asked);
          }};
}

}  // namespace estoc::cli
