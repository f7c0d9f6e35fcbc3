#include "ops/conv/check.hpp"

#include <algorithm>

#include "core/activation_check.hpp"
#include "core/arguments.hpp"
#include "ops/conv/geometry.hpp"

namespace estoc::detail {
namespace {

/// `view` may lack leading axes, of the `rank` that it broadcasts to. `per_group` is a group's share of the filters of
/// a weight, or else of the channels.
ConvTensor conv_tensor(const View& view, int rank, bool is_weight, std::int64_t groups, std::int64_t per_group) {
  ConvTensor tensor{.data = view.data(),
                    .type = view.dtype(),
                    .outer = stride_from_end(view, rank),
                    .channel = stride_from_end(view, 1)};
  for (int from_end = 2; from_end < rank; ++from_end) {
    tensor.space[conv_axes + 1 - from_end] = stride_from_end(view, from_end);
  }
  if (groups > 1) tensor.group = per_group * (is_weight ? tensor.outer : tensor.channel);
  return tensor;
}

class ConvCheck {
 public:
  ConvCheck(ConvPass pass, const View& x, const View& w, const View& y, const ConvOptions& options)
      : call_(name_of_call(pass)),
        pass_(pass),
        options_(options),
        x_{call_, pass == ConvPass::input_gradient ? "dx" : "x", x},
        w_{call_, pass == ConvPass::weight_gradient ? "dw" : "w", w},
        y_{call_, pass == ConvPass::forward ? "y" : "dy", y},
        first_(pass == ConvPass::forward ? x_ : y_),
        second_(pass == ConvPass::weight_gradient ? x_ : w_),
        output_(pass == ConvPass::forward          ? y_
                : pass == ConvPass::input_gradient ? x_
                                                   : w_),
        beta_(options.beta.value_or(options.c ? 1 : 0)) {}

  [[nodiscard]] ConvProblem problem() const {
    require_enumerator(call_, "activation", options_.activation, Activation::clamped_swiglu, "estoc::Activation");
    require_enumerator(call_, "math", options_.math, Math::fast, "estoc::Math");
    const ConvGeometry geometry(call_, {x_.name, x_.view.shape()}, {w_.name, w_.view.shape()}, options_);
    require_shape(y_, geometry.y, "[N, ...space, K]");
    check_types();
    check_activation();
    const int rank = x_.view.rank();
    ConvProblem problem{.device = output_.view.device(),
                        .pass = pass_,
                        .images = geometry.y[0],
                        .groups = options_.groups,
                        .channels = w_.view.shape()[rank - 1],
                        .filters = w_.view.shape()[0] / options_.groups,
                        .bias = checked_bias(),
                        .alpha = options_.alpha,
                        .beta = beta_,
                        .activation = options_.activation,
                        .math = options_.math,
                        .limits = checked_limits(call_, options_)};
    std::ranges::copy(geometry.axes, problem.axes);
    const auto shaped_like = [&](const Argument& role, const View& view) {
      return conv_tensor(view, rank, &role == &w_, problem.groups, &role == &x_ ? problem.channels : problem.filters);
    };
    problem.x = shaped_like(x_, x_.view);
    problem.w = shaped_like(w_, w_.view);
    problem.y = shaped_like(y_, y_.view);
    check_addend();
    if (options_.c) problem.c = shaped_like(output_, *options_.c);
    check_placement(problem.c == problem.output());
    if (beta_ == 0) problem.c = {};
    return problem;
  }

 private:
  void check_types() const {
    using enum DType;
    if (pass_ == ConvPass::forward) {
      require_type(first_, {f64, f32, f16, bf16, e4m3, s8});
    } else {
      require_type(first_, {f64, f32, f16, bf16});
    }
    const DType type = first_.view.dtype();
    if (second_.view.dtype() != type) {
      fail<Error::Kind::type>(second_.subject(), " is ", second_.view.dtype(), ", but it must have ", first_.name,
                              "'s type, ", type);
    }
    if (type != f64 && type != s8) return require_type(output_, {f32, f16, bf16});
    if (const DType needed = type == s8 ? s32 : f64; output_.view.dtype() != needed) {
      fail<Error::Kind::type>(output_.subject(), " is ", output_.view.dtype(), ", but with operands of ", type,
                              " it must be ", needed);
    }
    if (type == s8) require_integer_epilogue(call_, options_.alpha, beta_, options_.activation);
  }

  void check_activation() const {
    const Activation activation = options_.activation;
    if (pass_ == ConvPass::weight_gradient ? activation == Activation::none : !is_gated(activation)) return;
    fail<Error::Kind::unsupported>(call_, ": activation is ", name_of_activation(activation), ", but ",
                                   is_gated(activation) ? "a convolution takes no gated one" : "this call takes none");
  }

  void check_addend() const {
    if (!options_.c) {
      if (beta_ != 0) fail(call_, ": beta is ", beta_, ", but there is no c for it to multiply");
      return;
    }
    const View& c = *options_.c;
    if (c.dtype() != output_.view.dtype()) {
      fail<Error::Kind::type>(call_, ": c is ", c.dtype(), ", but it must have ", output_.name, "'s type, ",
                              output_.view.dtype());
    }
    if (!broadcasts_to(c.shape(), output_.view.shape())) {
      fail(call_, ": c is ", c.shape(), ", but it must broadcast to ", output_.name, "'s shape, ",
           output_.view.shape());
    }
  }

  [[nodiscard]] Matrix checked_bias() const {
    if (!options_.bias) return {};
    if (pass_ == ConvPass::weight_gradient) {
      fail<Error::Kind::unsupported>(call_, ": bias is given, but this call takes none");
    }
    const Argument bias{call_, "bias", *options_.bias};
    const DType output = output_.view.dtype();
    if (output == DType::s32) {
      require_type(bias, {DType::s32});
    } else if (bias.view.dtype() != output) {
      require_type(bias, {DType::f32, DType::f16, DType::bf16});
    }
    require_shape(bias, {output_.columns()}, pass_ == ConvPass::forward ? "[K]" : "[C]");
    return matrix_of(bias.view);
  }

  void check_placement(bool c_is_output) const {
    std::vector<Argument> inputs{first_, second_};
    if (options_.bias) inputs.push_back({call_, "bias", *options_.bias});
    if (options_.c && (!c_is_output || options_.c->device() != output_.view.device())) {
      inputs.push_back({call_, "c", *options_.c});
    }
    require_placement(inputs, {output_}, options_.workspace);
  }

  std::string_view call_;
  ConvPass pass_;
  const ConvOptions& options_;
  Argument x_;
  Argument w_;
  Argument y_;
  const Argument& first_;
  const Argument& second_;
  const Argument& output_;
  double beta_;
};

}  // namespace

std::string_view name_of_call(ConvPass pass) {
  constexpr std::array names{"conv", "conv_input_gradient", "conv_weight_gradient"};
  return names.at(static_cast<std::size_t>(pass));
}

ConvProblem checked_conv(ConvPass pass, const View& x, const View& w, const View& y, const ConvOptions& options) {
  return ConvCheck(pass, x, w, y, options).problem();
}

}  // namespace estoc::detail
