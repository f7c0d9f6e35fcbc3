#include <estoc/quantize.hpp>

#include <cmath>

#include "arguments.hpp"
#include "cuda/backend.hpp"
#include "manifest.hpp"
#include "message.hpp"

namespace estoc {
namespace detail {
namespace {

QuantizeProblem checked_quantize(const View& x, const Scaled& out, const QuantizeOptions& options) {
  constexpr std::string_view call = "quantize";
  const Argument input{call, "x", x};
  const Argument output{call, "out", out.data};
  const Argument scales = output.scales(out);
  require_matrix(input);
  require_type(input, {DType::f32, DType::f16, DType::bf16});
  require_type(output, {DType::e4m3, DType::e5m2});
  require_reachable(input, input);
  require_reachable(output, input);
  if (out.data.shape() != x.shape()) {
    fail(output.subject(), " is ", out.data.shape(), ", but it must have x's shape, ", x.shape());
  }
  const ScaledMatrix quantized = checked_scaled_matrix(output, &out);
  if (scales.batches() != output.batches()) {
    fail(scales.subject(), " is ", out.scales.shape(), ", but each of the ", output.batches(),
         " batches needs scales of its own");
  }
  for (const Argument* written : {&output, &scales}) {
    require_output(*written);
    require_apart(*written, input);
  }
  require_apart(scales, output);
  // Below this, eps over the largest e5m2 value is no longer a normal f32.
  constexpr float least_eps = 1e-33F;
  if (!std::isfinite(options.eps) || options.eps < least_eps) {
    fail("quantize: eps is ", options.eps, ", but it must be finite and at least ", least_eps);
  }
  require_not_negative(call, "max_threads", options.max_threads);
  return {x.device(), input.batches(), input.rows(), input.columns(),    matrix_of(x),
          quantized,  options.eps,     options.pow2, options.reciprocal, options.max_threads};
}

}  // namespace
}  // namespace detail

void quantize(const View& x, const Scaled& out, const QuantizeOptions& options) {
  const detail::QuantizeProblem problem = detail::checked_quantize(x, out, options);
  if (problem.empty()) return;
  std::optional<detail::gpu::DeviceScope> current;
  if (problem.device.kind == Device::Kind::cuda) current.emplace(problem.device.index);
  for (const auto& kernel : detail::manifest().quantizers) {
    if (kernel->info().device == problem.device.kind && kernel->refusal(problem).empty()) {
      return kernel->run(problem, options.stream);
    }
  }
  detail::fail<Error::Kind::unsupported>("quantize: no entry of the manifest serves this problem on ", problem.device);
}

}  // namespace estoc
