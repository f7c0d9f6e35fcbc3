// prepack and sparsify. Python asks for the size, allocates that in the weight's framework, and has it filled.
#include <nanobind/stl/string.h>

#include <estoc/prepack.hpp>
#include <estoc/sparsify.hpp>

#include "arguments.hpp"
#include "parts.hpp"
#include "prepacked_layout.hpp"

namespace estoc::python {
namespace {

/// The low half of each byte. No framework has 4-bit integers, so `Scaled` holds a zero point in a byte of its own.
View low_halves(const View& bytes) {
  Dims strides;
  for (const std::int64_t stride : bytes.strides()) strides.push_back(2 * stride);
  const DType type = bytes.dtype() == DType::s8 ? DType::s4 : DType::u4;
  return {static_cast<const void*>(bytes.data()), type, bytes.shape(), strides, bytes.device()};
}

struct PrepackCall {
  PrepackCall(Arguments& arguments, nb::handle given) : weight(arguments.scaled(given, "weight")) {
    arguments.read("a_dtype", options.a_dtype);
    bool narrow_zeros = false;
    arguments.read("narrow_zeros", narrow_zeros);
    if (narrow_zeros && weight.zeros) weight.zeros = low_halves(*weight.zeros);
  }

  [[nodiscard]] std::size_t bytes() const { return prepacked_bytes(weight, options); }
  [[nodiscard]] Prepacked run(Allocator* /*scratch*/) const { return prepack(weight, options); }

  static constexpr const char* name = "prepack";
  Scaled weight;
  PrepackOptions options;
};

struct SparsifyCall {
  SparsifyCall(Arguments& arguments, nb::handle given) : weight(arguments.operand(given, "weight")) {
    arguments.read("prune", options.prune);
  }

  [[nodiscard]] std::size_t bytes() const { return sparsified_bytes(weight); }
  [[nodiscard]] Prepacked run(Allocator* scratch) {
    options.allocator = scratch;
    return sparsify(weight, options);
  }

  static constexpr const char* name = "sparsify";
  HeldOperand weight;
  SparsifyOptions options;
};

/// It comes after every array of the call.
template <class Options>
void read_common_options(Arguments& arguments, Options& options) {
  arguments.read("kernel", options.kernel);
  arguments.read("max_threads", options.max_threads);
  options.stream = arguments.finish({});
}

template <class Call>
std::size_t bytes_needed(nb::handle weight, const nb::dict& given) {
  Arguments arguments(Call::name, given);
  Call call(arguments, weight);
  read_common_options(arguments, call.options);
  return call.bytes();
}

/// Gives the layout of what it wrote.
template <class Call>
std::string fill(nb::handle weight, nb::handle bytes, const nb::dict& given) {
  Arguments arguments(Call::name, given);
  Call call(arguments, weight);
  const View memory = arguments.view(bytes, "memory");
  read_common_options(arguments, call.options);
  call.options.memory.emplace(static_cast<std::byte*>(memory.data()), memory.shape()[0]);
  Allocator* const scratch = arguments.allocator();
  const nb::gil_scoped_release released;
  return prepacked_layout(arguments.memory().retrying([&] { return call.run(scratch); }), memory);
}

}  // namespace

void add_prepack(nb::module_& native) {
  native.def("prepacked_bytes", &bytes_needed<PrepackCall>, nb::arg().none(), nb::arg());
  native.def("prepack", &fill<PrepackCall>);
  native.def("sparsified_bytes", &bytes_needed<SparsifyCall>, nb::arg().none(), nb::arg());
  native.def("sparsify", &fill<SparsifyCall>);
}

}  // namespace estoc::python
