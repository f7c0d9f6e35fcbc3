// prepack. Python asks for the size, allocates that in the weight's framework, and has it filled.
#include <nanobind/stl/string.h>

#include <estoc/prepack.hpp>

#include "arguments.hpp"
#include "parts.hpp"
#include "prepacked_layout.hpp"

namespace estoc::python {
namespace {

PrepackOptions prepack_options(Arguments& arguments) {
  PrepackOptions options;
  arguments.read("a_dtype", options.a_dtype);
  arguments.read("kernel", options.kernel);
  arguments.read("max_threads", options.max_threads);
  options.stream = arguments.finish({});
  return options;
}

std::size_t bytes_needed(nb::handle given_weight, const nb::dict& given) {
  Arguments arguments("prepack", given);
  const Scaled weight = arguments.scaled(given_weight, "weight");
  return prepacked_bytes(weight, prepack_options(arguments));
}

/// Gives the layout of what it wrote.
std::string fill(nb::handle given_weight, nb::handle bytes, const nb::dict& given) {
  Arguments arguments("prepack", given);
  const Scaled weight = arguments.scaled(given_weight, "weight");
  const View memory = arguments.view(bytes, "memory");
  PrepackOptions options = prepack_options(arguments);
  options.memory.emplace(static_cast<std::byte*>(memory.data()), memory.shape()[0]);
  const nb::gil_scoped_release released;
  return prepacked_layout(arguments.memory().retrying([&] { return prepack(weight, options); }), memory);
}

}  // namespace

void add_prepack(nb::module_& native) {
  native.def("prepacked_bytes", &bytes_needed, nb::arg().none(), nb::arg());
  native.def("prepack", &fill);
}

}  // namespace estoc::python
