// The three passes of a convolution. estoc/_ops/conv.py declares the keywords.
#include <estoc/conv.hpp>

#include "operation.hpp"
#include "parts.hpp"

namespace estoc::python {
namespace {

struct Pass {
  const char* name;
  const char* first;
  const char* second;
  decltype(&conv) run;
  decltype(&conv_candidates) candidates;
  decltype(&TuningTable::record_conv) record;
};

constexpr Pass forward{"conv", "x", "w", conv, conv_candidates, &TuningTable::record_conv};
constexpr Pass input_gradient{"conv_input_gradient",
                              "dy",
                              "w",
                              conv_input_gradient,
                              conv_input_gradient_candidates,
                              &TuningTable::record_conv_input_gradient};
constexpr Pass weight_gradient{"conv_weight_gradient",
                               "dy",
                               "x",
                               conv_weight_gradient,
                               conv_weight_gradient_candidates,
                               &TuningTable::record_conv_weight_gradient};

Dims with_second_last(Dims dims) {
  for (int axis = 2; axis < dims.size(); ++axis) std::swap(dims[axis - 1], dims[axis]);
  return dims;
}

/// PyTorch's order of axes becomes the library's here. A permutation in Python would cost a node of autograd for each
/// tensor, and would make the result a view, whose in-place activation copies its gradient.
View with_channels_last(const View& view) {
  const Dims shape = with_second_last(view.shape());
  const Dims strides = with_second_last(view.strides());
  if (view.writable()) return {view.data(), view.dtype(), shape, strides, view.device()};
  return {static_cast<const void*>(view.data()), view.dtype(), shape, strides, view.device()};
}

Dims read_dims(Arguments& arguments, const char* name) {
  std::optional<Dims> dims;
  arguments.read(name, dims);
  return dims.value_or(Dims{});
}

template <const Pass& pass>
struct ConvCall {
  static constexpr std::size_t arrays = 3;

  ConvCall(Arguments& arguments, nb::handle left, nb::handle right, nb::handle output)
      : first(arguments.view(left, pass.first)),
        second(arguments.view(right, pass.second)),
        out(arguments.view(output, "out")),
        options{.stride = read_dims(arguments, "stride"),
                .padding = read_dims(arguments, "padding"),
                .padding_high = read_dims(arguments, "padding_high"),
                .dilation = read_dims(arguments, "dilation")} {
    arguments.read("groups", options.groups);
    arguments.read_epilogue(options);
    arguments.read("math", options.math, {"ieee", "tf32", "fast"});
    std::string torch_format;
    arguments.read("torch_format", torch_format);
    if (!torch_format.empty()) {
      for (View* view : {&first, &second, &out}) *view = with_channels_last(*view);
    }
    arguments.finish_options(options, {"out_dtype", "shape"});
  }

  void run() const { pass.run(first, second, out, options); }
  [[nodiscard]] auto candidates() const { return pass.candidates(first, second, out, options); }
  void record(TuningTable& table, double microseconds) const {
    (table.*pass.record)(first, second, out, options, microseconds);
  }

  View first;
  View second;
  View out;
  ConvOptions options;
};

}  // namespace

void add_conv(nb::module_& native) {
  add_operation<ConvCall<forward>>(native, forward.name);
  add_operation<ConvCall<input_gradient>>(native, input_gradient.name);
  add_operation<ConvCall<weight_gradient>>(native, weight_gradient.name);
}

}  // namespace estoc::python
