// reduce. estoc/_ops/reduce.py declares its keywords.
#include <estoc/reduce.hpp>

#include "operation.hpp"
#include "parts.hpp"

namespace estoc::python {
namespace {

Reduction reduction_of(Arguments& arguments) {
  Reduction reduction{};
  arguments.read("reduction", reduction, {"sum", "mean", "prod", "min", "max", "absmax", "sumsq", "argmin", "argmax"});
  return reduction;
}

struct ReduceCall {
  static constexpr std::size_t arrays = 2;

  ReduceCall(Arguments& arguments, nb::handle input, nb::handle output)
      : x(arguments.view(input, "x")), out(arguments.view(output, "out")), reduction(reduction_of(arguments)) {
    arguments.read("axis", options.axes);
    arguments.read("c", options.c);
    arguments.read("alpha", options.alpha);
    arguments.read("beta", options.beta);
    arguments.read("workspace", options.workspace);
    arguments.read("kernel", options.kernel);
    arguments.read("tuning", options.tuning);
    arguments.read("max_threads", options.max_threads);
    options.stream = arguments.finish({"keepdims", "out_dtype"});
    options.allocator = arguments.allocator();
  }

  void run() const { reduce(x, reduction, out, options); }
  [[nodiscard]] auto candidates() const { return reduce_candidates(x, reduction, out, options); }
  void record(TuningTable& table, double microseconds) const {
    table.record_reduce(x, reduction, out, options, microseconds);
  }

  View x;
  View out;
  Reduction reduction;
  ReduceOptions options;
};

const char* name_reduced_type(const char* dtype, const nb::dict& given) {
  Arguments arguments("reduce", given);
  return name_of(reduced_type(dtype_named(dtype), reduction_of(arguments)));
}

}  // namespace

void add_reduce(nb::module_& native) {
  add_operation<ReduceCall>(native, "reduce");
  native.def("reduced_type", &name_reduced_type);
}

}  // namespace estoc::python
