// The quantisers and their inverse.
#include <estoc/quantize.hpp>

#include "bench/storage.hpp"
#include "bench/suites.hpp"

namespace estoc::cli {
namespace {

/// It quantises if `to` has scales, and dequantises if `from` has. An input twice as wide as the output goes through
/// SwiGLU.
Trial conversion_trial(BenchDevice& device, const Storage& from, const Storage& to, const ProviderOptions& asked) {
  const auto bytes = static_cast<double>(from.bytes() + to.bytes());
  const int copies = copies_for(device, bytes);
  const std::vector<Input> inputs = random_inputs(device, from, 1, copies);
  const std::vector<GuardedOutput> outputs = guarded_outputs(device, to, copies);
  const QuantizeOptions options{
      .stream = device.stream(), .max_threads = asked.threads, .swiglu = from.columns() != to.columns()};

  Provider provider{.name = "estoc", .call = [=](int copy) {
                      const Input& x = inputs[static_cast<std::size_t>(copy)];
                      const Input& out = outputs[static_cast<std::size_t>(copy)].matrix();
                      if (out.scaled) quantize(x.data, *out.scaled, options);
                      if (x.scaled) dequantize(*x.scaled, out.data, {options.stream, options.max_threads});
                    }};
  constexpr double a_few_fp32_operations = 0x1p-20;
  const Expectation expected{.accumulator = matrix_of(inputs.front().operand()),
                             .activation = options.swiglu ? Activation::swiglu : Activation::none,
                             .summing = a_few_fp32_operations};
  outputs.front().judge(
      provider, [&device, expected](const Input& out) { return compare(device, matrix_of(out.operand()), expected); });
  return {.load = {.bytes = bytes, .copies = copies}, .providers = {provider}};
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
