// Cases that run an operation on `SampledOperands`, as attention's and convolution's do.
#pragma once

#include <memory>
#include <string>

#include "bench/cases.hpp"
#include "bench/sweep.hpp"

namespace estoc::cli {

template <class Operands>
struct SampledCall {
  struct Settings {
    std::string kernel;
    const TuningTable* tuning = nullptr;
  };

  static constexpr bool is_tunable = requires(const Operands& all, TuningTable& table) { all[0].record(table, 0.0); };

  std::shared_ptr<const Operands> operands;
  Settings settings{};  // The other options are each copy's own, since they may hold its arrays.

  [[nodiscard]] auto arguments(int copy) const {
    auto own = (*operands)[copy];
    own.options.kernel = settings.kernel;
    own.options.tuning = settings.tuning;
    return own;
  }

  [[nodiscard]] std::vector<Candidate> candidates() const { return arguments(0).candidates(); }
  [[nodiscard]] Candidate choice() const { return candidates().at(0); }

  void record(TuningTable& table, double microseconds) const requires is_tunable {
    arguments(0).record(table, microseconds);
  }

  [[nodiscard]] Provider provider() const {
    Provider made{.call = [*this](int copy) { arguments(copy).run(); }};
    operands->judge(made);
    return made;
  }
};

/// `Operands` are made from the device, the shape and the number of threads.
template <class Operands, class Shape>
Case sampled_case(const Shape& shape, const std::string& name, const std::string& type) {
  const auto prepare = [shape](BenchDevice& device, const ProviderOptions& asked) {
    const SampledCall<Operands> call{std::make_shared<const Operands>(device, shape, asked.threads)};
    Trial trial{.load = call.operands->load()};
    trial.add("estoc", Role::estoc, [&] { return as_planned(call); });
    if constexpr (SampledCall<Operands>::is_tunable) add_tuned(trial, call, asked);
    add_sweep(trial, call, asked);
    return trial;
  };
  return {.name = name, .type = type, .prepare = prepare};
}

}  // namespace estoc::cli
