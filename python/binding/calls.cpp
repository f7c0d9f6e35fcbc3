// The calls that compute. Each takes its inputs, its output and a dictionary of keywords, and runs without the GIL.
#include <nanobind/stl/string.h>

#include <estoc/grouped_gemm.hpp>
#include <estoc/quantize.hpp>
#include <estoc/reduce.hpp>

#include "keywords.hpp"
#include "parts.hpp"

namespace estoc::python {
namespace {

/// The keywords that every product takes. They must be the last to be read.
GemmOptions gemm_options(Keywords& keywords) {
  GemmOptions options;
  keywords.read("c", options.c);
  keywords.read("alpha", options.alpha);
  keywords.read("beta", options.beta);
  keywords.read("bias", options.bias);
  keywords.read("activation", options.activation, {"none", "relu", "gelu", "gelu_tanh", "silu", "swiglu"});
  keywords.read("math", options.math, {"ieee", "tf32"});
  keywords.read("workspace", options.workspace);
  keywords.read("kernel", options.kernel);
  keywords.read("max_threads", options.max_threads);
  keywords.read("max_sms", options.max_sms);
  keywords.read("batch_invariant", options.batch_invariant);
  keywords.read("constant_b", options.constant_b);
  keywords.read("tuning", options.tuning);
  options.stream = keywords.finish({"out_dtype"});
  return options;
}

std::optional<Groups> groups_of(Keywords& keywords, const char* call) {
  std::optional<Groups> groups;
  for (const auto& [name, kind] : {std::pair{"ends", GroupKind::ends},
                                   {"group_ids", GroupKind::group_ids},
                                   {"counts", GroupKind::counts},
                                   {"k_ends", GroupKind::k_ends}}) {
    std::optional<View> values;
    keywords.read(name, values);
    if (values && groups) {
      throw Error(Error::Kind::type, Subject{call, name}.text() +
                                         " is given with other groups, but a call takes only " +
                                         "one of ends, group_ids, counts and k_ends");
    }
    if (values) groups = Groups{kind, *values};
  }
  if (groups) keywords.read("expected_rows", groups->expected_rows);
  return groups;
}

struct Product {
  enum class Grouped { never, maybe };

  Product(const char* call, Grouped grouped, nb::handle left, nb::handle right, nb::handle out, const nb::dict& given)
      : a(arrays.operand(left, {call, "a"})),
        b(arrays.operand(right, {call, "b"})),
        d(arrays.operand(out, {call, "out"})),
        keywords(call, given, arrays),
        groups(grouped == Grouped::maybe ? groups_of(keywords, call) : std::nullopt),
        options(gemm_options(keywords)) {}

  ArrayReader arrays;
  HeldOperand a;
  HeldOperand b;
  HeldOperand d;
  Keywords keywords;
  std::optional<Groups> groups;
  GemmOptions options;
};

void run_gemm(nb::handle a, nb::handle b, nb::handle out, const nb::dict& given) {
  const Product product("gemm", Product::Grouped::never, a, b, out, given);
  const nb::gil_scoped_release released;
  gemm(product.a, product.b, product.d, product.options);
}

void run_grouped_gemm(nb::handle a, nb::handle b, nb::handle out, const nb::dict& given) {
  const Product product("grouped_gemm", Product::Grouped::maybe, a, b, out, given);
  if (!product.groups) {
    throw Error(Error::Kind::type,
                "grouped_gemm: there are no groups, but it needs one of ends, group_ids, counts and k_ends");
  }
  const nb::gil_scoped_release released;
  grouped_gemm(product.a, product.b, product.d, *product.groups, product.options);
}

nb::list list_candidates(nb::handle left, nb::handle right, nb::handle out, const nb::dict& given) {
  const Product product("gemm_candidates", Product::Grouped::maybe, left, right, out, given);
  const Operand a = product.a;
  const Operand b = product.b;
  const Operand d = product.d;
  nb::list rows;
  for (const GemmCandidate& row : product.groups ? grouped_gemm_candidates(a, b, d, *product.groups, product.options)
                                                 : gemm_candidates(a, b, d, product.options)) {
    rows.append(nb::make_tuple(row.name, row.refusal, row.estimated_microseconds, row.workspace_bytes));
  }
  return rows;
}

/// Each problem is (a, b, out, c, bias).
void run_gemm_list(const nb::list& problems, const nb::dict& given) {
  constexpr const char* call = "gemm_list";
  ArrayReader arrays;
  std::vector<GemmItem> items;
  for (const nb::handle problem : problems) {
    const auto operand = [&](int place, const char* name) { return arrays.operand(problem[place], {call, name}); };
    const auto optional = [&](int place, const char* name) -> std::optional<View> {
      if (problem[place].is_none()) return std::nullopt;
      return arrays.view(problem[place], {call, name});
    };
    items.push_back({operand(0, "a"), operand(1, "b"), operand(2, "out"), optional(3, "c"), optional(4, "bias")});
  }
  Keywords keywords(call, given, arrays);
  const GemmOptions options = gemm_options(keywords);
  const nb::gil_scoped_release released;
  gemm_list(items, options);
}

void run_quantize(nb::handle x, nb::handle out, const nb::dict& given) {
  constexpr const char* call = "quantize";
  ArrayReader arrays;
  const View input = arrays.view(x, {call, "x"});
  const Scaled output = arrays.scaled(out, {call, "out"});
  Keywords keywords(call, given, arrays);
  QuantizeOptions options;
  keywords.read("eps", options.eps);
  keywords.read("pow2", options.pow2);
  keywords.read("reciprocal", options.reciprocal);
  keywords.read("swiglu", options.swiglu);
  keywords.read("max_threads", options.max_threads);
  options.groups = groups_of(keywords, call);
  options.stream = keywords.finish({"block", "origin", "dtype", "scale_dtype"});
  const nb::gil_scoped_release released;
  quantize(input, output, options);
}

void run_dequantize(nb::handle x, nb::handle out, const nb::dict& given) {
  constexpr const char* call = "dequantize";
  ArrayReader arrays;
  const Scaled input = arrays.scaled(x, {call, "x"});
  const View output = arrays.view(out, {call, "out"});
  Keywords keywords(call, given, arrays);
  DequantizeOptions options;
  keywords.read("max_threads", options.max_threads);
  options.stream = keywords.finish({"dtype"});
  const nb::gil_scoped_release released;
  dequantize(input, output, options);
}

Reduction reduction_of(Keywords& keywords) {
  Reduction reduction{};
  keywords.read("reduction", reduction, {"sum", "mean", "prod", "min", "max", "absmax", "sumsq", "argmin", "argmax"});
  return reduction;
}

void run_reduce(nb::handle x, nb::handle out, const nb::dict& given) {
  constexpr const char* call = "reduce";
  ArrayReader arrays;
  const View input = arrays.view(x, {call, "x"});
  const View output = arrays.view(out, {call, "out"});
  Keywords keywords(call, given, arrays);
  const Reduction reduction = reduction_of(keywords);
  ReduceOptions options;
  keywords.read("axis", options.axes);
  keywords.read("c", options.c);
  keywords.read("alpha", options.alpha);
  keywords.read("beta", options.beta);
  keywords.read("workspace", options.workspace);
  keywords.read("kernel", options.kernel);
  keywords.read("max_threads", options.max_threads);
  options.stream = keywords.finish({"keepdims", "out_dtype"});
  const nb::gil_scoped_release released;
  reduce(input, reduction, output, options);
}

const char* name_reduced_type(const char* dtype, const nb::dict& given) {
  ArrayReader arrays;
  Keywords keywords("reduce", given, arrays);
  return name_of(reduced_type(dtype_named(dtype), reduction_of(keywords)));
}

}  // namespace

void add_calls(nb::module_& native) {
  // None gets through, to be refused in the same words as anything else that is not an array.
  const auto any = nb::arg().none();
  native.def("gemm", &run_gemm, any, any, any, nb::arg());
  native.def("grouped_gemm", &run_grouped_gemm, any, any, any, nb::arg());
  native.def("gemm_candidates", &list_candidates, any, any, any, nb::arg());
  native.def("gemm_list", &run_gemm_list);
  native.def("quantize", &run_quantize, any, any, nb::arg());
  native.def("dequantize", &run_dequantize, any, any, nb::arg());
  native.def("reduce", &run_reduce, any, any, nb::arg());
  native.def("reduced_type", &name_reduced_type);
  native.def("read_dlpack", &read_dlpack);
}

}  // namespace estoc::python
