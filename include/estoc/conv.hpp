// Convolution on 1 to 3 axes, and its two gradients.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <estoc/activation.hpp>
#include <estoc/candidate.hpp>
#include <estoc/view.hpp>

namespace estoc {

class Allocator;
class TuningTable;

/// The first four have a value for each spatial axis, or one for all of them, or none for the default. Fields are only
/// ever added at the end.
struct ConvOptions {
  Dims stride{};        ///< 1 by default.
  Dims padding{};       ///< The zeros before each axis of x; 0 by default. A negative number crops.
  Dims padding_high{};  ///< Those after it; as many by default.
  Dims dilation{};      ///< 1 by default.
  std::int64_t groups = 1;
  /// The output is `activation(alpha * sum + beta * c + bias)`. `c` broadcasts to the output's shape and has its type.
  /// It may be exactly the output.
  std::optional<View> c{};
  double alpha = 1;
  std::optional<double> beta{};  ///< 1 when `c` is given, unless stated. At 0, `c` is not read.
  /// One for each channel of the output, in f32, f16, bf16 or the output's type. A weight gradient takes none.
  std::optional<View> bias{};
  Activation activation = Activation::none;  ///< Not a gated one. A weight gradient takes none.
  Math math = Math::ieee;                    ///< As in `GemmOptions`, as are all those below.
  Stream stream = nullptr;
  std::optional<std::span<std::byte>> workspace{};
  Allocator* allocator = nullptr;
  std::string kernel{};
  const TuningTable* tuning = nullptr;
  int max_threads = 0;
  int max_sms = 0;
};

/// y's shape, for an x and a w of these. Along each axis it is
/// `(x + padding + padding_high - dilation * (filter - 1) - 1) / stride + 1`, which must be at least 1.
Dims conv_output_shape(const Dims& x, const Dims& w, const ConvOptions& options = {});

/// A correlation, as in PyTorch: `y[n, p, k] = sum of x[n, p * stride - padding + f * dilation, c] * w[k, f, c]`, where
/// c runs over the channels of k's group. x is [N, ...space, C], w is [K, ...filter, C / groups] and y is
/// [N, ...space, K], each with any strides, so channels-first data is a permuted view.
///
///     conv(x, w, y, {.stride = {2}, .padding = {1}, .bias = bias, .activation = Activation::relu});
///
/// x and w have one type: f32, f16, bf16 or e4m3, which are summed in FP32 into a y of f32, f16 or bf16; f64, into f64;
/// or s8, into s32 modulo 2^32, with whole alpha and beta and no activation but relu.
///
/// On a GPU the call queues work on `options.stream` and returns; it may be captured in a CUDA graph. It is safe from
/// any thread, and gives the same bits on every run. If it throws, y is as it was.
void conv(const View& x, const View& w, const View& y, const ConvOptions& options = {});

/// The gradient of `conv` in x, given that in y, which is also a transposed convolution. It writes all of dx, whose
/// shape is x's. The options are the forward call's, but for the epilogue. It takes no 8-bit type.
void conv_input_gradient(const View& dy, const View& w, const View& dx, const ConvOptions& options = {});

/// Likewise, the gradient in w.
void conv_weight_gradient(const View& dy, const View& x, const View& dw, const ConvOptions& options = {});

/// What the planner weighs for these arguments: those that can run, cheapest first, then the refusals.
std::vector<Candidate> conv_candidates(const View& x, const View& w, const View& y, const ConvOptions& options = {});
std::vector<Candidate> conv_input_gradient_candidates(const View& dy, const View& w, const View& dx,
                                                      const ConvOptions& options = {});
std::vector<Candidate> conv_weight_gradient_candidates(const View& dy, const View& x, const View& dw,
                                                       const ConvOptions& options = {});

}  // namespace estoc
