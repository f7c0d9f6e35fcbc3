// quantize and dequantize. estoc/_ops/quantize.py declares their keywords.
#include <estoc/quantize.hpp>

#include "operation.hpp"
#include "parts.hpp"

namespace estoc::python {
namespace {

struct QuantizeCall {
  static constexpr std::size_t arrays = 2;

  QuantizeCall(Arguments& arguments, nb::handle input, nb::handle output)
      : x(arguments.view(input, "x")), out(arguments.scaled(output, "out")) {
    arguments.read("eps", options.eps);
    arguments.read("pow2", options.pow2);
    arguments.read("reciprocal", options.reciprocal);
    arguments.read("swiglu", options.swiglu);
    arguments.read("kernel", options.kernel);
    arguments.read("tuning", options.tuning);
    arguments.read("max_threads", options.max_threads);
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
  add_operation<DequantizeCall>(native, "dequantize");
}

}  // namespace estoc::python
