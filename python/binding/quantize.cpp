// The quantisers and dequantize. Their modules in estoc/_ops declare their keywords.
#include <estoc/quantize.hpp>

#include "operation.hpp"
#include "parts.hpp"

namespace estoc::python {
namespace {

void read_quantize_options(Arguments& arguments, QuantizeOptions& options) {
  arguments.read("eps", options.eps);
  arguments.read("pow2", options.pow2);
  arguments.read("reciprocal", options.reciprocal);
  arguments.read("kernel", options.kernel);
  arguments.read("tuning", options.tuning);
  arguments.read("max_threads", options.max_threads);
}

struct QuantizeCall {
  static constexpr std::size_t arrays = 2;

  QuantizeCall(Arguments& arguments, nb::handle input, nb::handle output)
      : x(arguments.view(input, "x")), out(arguments.scaled(output, "out")) {
    read_quantize_options(arguments, options);
    arguments.read("swiglu", options.swiglu);
    options.groups = arguments.read_groups();
    options.stream = arguments.finish({"block", "origin", "dtype", "scale_dtype"});
  }

  void run() const { quantize(x, out, options); }
  [[nodiscard]] auto candidates() const { return quantize_candidates(x, out, options); }
  void record(TuningTable& table, double microseconds) const { table.record_quantize(x, out, options, microseconds); }

  View x;
  Scaled out;
  QuantizeOptions options;
};

struct QuantizeBothCall {
  static constexpr std::size_t arrays = 3;

  QuantizeBothCall(Arguments& arguments, nb::handle input, nb::handle upright, nb::handle transposed)
      : x(arguments.view(input, "x")),
        first(arguments.scaled(upright, "first")),
        second(arguments.scaled(transposed, "second")) {
    if (second.data.rank() >= 2) second = second.transposed();  // Anything else is refused by name later.
    read_quantize_options(arguments, options);
    options.stream = arguments.finish({});
  }

  void run() const { quantize_both(x, first, second, options); }
  [[nodiscard]] auto candidates() const { return quantize_both_candidates(x, first, second, options); }

  View x;
  Scaled first;
  Scaled second;
  QuantizeOptions options;
};

struct DequantizeCall {
  static constexpr std::size_t arrays = 2;

  DequantizeCall(Arguments& arguments, nb::handle input, nb::handle output)
      : x(arguments.scaled(input, "x")), out(arguments.view(output, "out")) {
    arguments.read("kernel", options.kernel);
    arguments.read("tuning", options.tuning);
    arguments.read("max_threads", options.max_threads);
    options.stream = arguments.finish({"dtype"});
  }

  void run() const { dequantize(x, out, options); }
  [[nodiscard]] auto candidates() const { return dequantize_candidates(x, out, options); }
  void record(TuningTable& table, double microseconds) const { table.record_dequantize(x, out, options, microseconds); }

  Scaled x;
  View out;
  DequantizeOptions options;
};

}  // namespace

void add_quantize(nb::module_& native) {
  add_operation<QuantizeCall>(native, "quantize");
  add_operation<QuantizeBothCall>(native, "quantize_both");
  add_operation<DequantizeCall>(native, "dequantize");
}

}  // namespace estoc::python
