// The quantisers and their inverse.
#include <estoc/quantize.hpp>

#include "bench/storage.hpp"
#include "bench/suites.hpp"
#include "bench/sweep.hpp"

namespace estoc::cli {
namespace {

/// Equal copies of an input, an output for each, and the values that they should get.
struct Conversion {
  BenchDevice* device;
  std::vector<Input> inputs;
  std::vector<GuardedOutput> outputs;
  Expectation expected;

  [[nodiscard]] const Input& x(int copy) const { return inputs[static_cast<std::size_t>(copy)]; }
  [[nodiscard]] const Input& out(int copy) const { return outputs[static_cast<std::size_t>(copy)].matrix(); }

  [[nodiscard]] Provider judged(const std::function<void(int)>& call) const {
    Provider provider{.call = call};
    outputs.front().judge(provider, [on = device, wanted = expected](const Input& result) {
      return compare(*on, matrix_of(result.operand()), wanted);
    });
    return provider;
  }
};

struct QuantizeCall {
  Conversion operands;
  QuantizeOptions settings;

  [[nodiscard]] std::vector<Candidate> candidates() const {
    return quantize_candidates(operands.x(0).data, operands.out(0).scaled.value(), settings);
  }
  [[nodiscard]] Candidate choice() const { return candidates().at(0); }
  [[nodiscard]] Provider provider() const {
    return operands.judged(
        [*this](int copy) { quantize(operands.x(copy).data, operands.out(copy).scaled.value(), settings); });
  }
  void record(TuningTable& table, double microseconds) const {
    table.record_quantize(operands.x(0).data, operands.out(0).scaled.value(), settings, microseconds);
  }
};

struct DequantizeCall {
  Conversion operands;
  DequantizeOptions settings;

  [[nodiscard]] std::vector<Candidate> candidates() const {
    return dequantize_candidates(operands.x(0).scaled.value(), operands.out(0).data, settings);
  }
  [[nodiscard]] Candidate choice() const { return candidates().at(0); }
  [[nodiscard]] Provider provider() const {
    return operands.judged(
        [*this](int copy) { dequantize(operands.x(copy).scaled.value(), operands.out(copy).data, settings); });
  }
  void record(TuningTable& table, double microseconds) const {
    table.record_dequantize(operands.x(0).scaled.value(), operands.out(0).data, settings, microseconds);
  }
};

/// It quantises if `to` has scales, and otherwise dequantises. An input twice as wide as the output goes through
/// SwiGLU.
Trial conversion_trial(BenchDevice& device, const Storage& from, const Storage& to, const ProviderOptions& asked) {
  const auto bytes = static_cast<double>(from.bytes() + to.bytes());
  const int copies = copies_for(device, bytes);
  const bool swiglu = from.columns() != to.columns();
  constexpr double a_few_fp32_operations = 0x1p-20;
  const std::vector<Input> inputs = random_inputs(device, from, 1, copies);
  const Conversion operands{&device,
                            inputs,
                            guarded_outputs(device, to, copies),
                            {.accumulator = matrix_of(inputs.front().operand()),
                             .activation = swiglu ? Activation::swiglu : Activation::none,
                             .summing = a_few_fp32_operations}};

  Trial trial{.load = {.bytes = bytes, .copies = copies}};
  const auto add_providers = [&](const auto& call) {
    trial.add("estoc", Role::estoc, [&] { return as_planned(call); });
    add_tuned(trial, call, asked);
    add_sweep(trial, call, asked);
  };
  if (to.scaling) {
    add_providers(QuantizeCall{operands, {.stream = device.stream(), .max_threads = asked.threads, .swiglu = swiglu}});
  } else {
    add_providers(DequantizeCall{operands, {.stream = device.stream(), .max_threads = asked.threads}});
  }
  return trial;
}

Case conversion(const Storage& from, const Storage& to, std::string_view label) {
  return labelled({.name = to_string(from.shape),
                   .type = name_of(from.type),
                   .prepare = [=](BenchDevice& device,
                                  const ProviderOptions& asked) { return conversion_trial(device, from, to, asked); }},
                  label);
}

}  // namespace

std::vector<Case> quantize_cases(std::int64_t rows, std::int64_t columns) {
  const Dims shape{rows, columns};
  const Dims few_rows{64, columns};
  const Storage wide{shape, DType::bf16};
  const auto narrow = [](const Dims& extents, const Block& block, bool transposed = false) {
    return Storage{extents, DType::e4m3, transposed, Scaling{block}};
  };
  return {conversion(wide, narrow(shape, {1, 128}), "1x128"),
          conversion(wide, narrow(shape, {128, 128}), "128x128"),
          conversion(wide, narrow(shape, {128, 1}), "128x1"),
          conversion(wide, narrow(shape, {128, 1}, true), "128x1-transposed"),
          conversion(wide, narrow(shape, {128, 128}, true), "128x128-transposed"),
          conversion(wide, narrow({rows, columns / 2}, {1, 128}), "1x128-swiglu"),
          conversion({few_rows, DType::bf16}, narrow(few_rows, {1, 128}), "1x128"),
          conversion({shape, DType::f32}, narrow(shape, {1, 128}), "1x128"),
          conversion(narrow(shape, {1, 128}), wide, "1x128-to-bf16"),
          conversion(narrow(shape, {128, 128}), wide, "128x128-to-bf16")};
}

}  // namespace estoc::cli
