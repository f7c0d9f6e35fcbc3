// einsum. estoc/_ops/einsum.py declares its keywords.
#include <estoc/einsum.hpp>

#include "operation.hpp"
#include "parts.hpp"

namespace estoc::python {
namespace {

struct EinsumCall {
  static constexpr std::size_t arrays = 3;

  EinsumCall(Arguments& arguments, nb::handle left, nb::handle right, nb::handle output)
      : a(arguments.view(left, "a")), b(arguments.view(right, "b")), out(arguments.view(output, "out")) {
    arguments.read("subscripts", subscripts);
    arguments.read("c", options.c);
    arguments.read("alpha", options.alpha);
    arguments.read("beta", options.beta);
    arguments.read("math", options.math, {"ieee", "tf32", "fast"});
    arguments.read("workspace", options.workspace);
    arguments.read("kernel", options.kernel);
    arguments.read("tuning", options.tuning);
    arguments.read("max_threads", options.max_threads);
    arguments.read("max_sms", options.max_sms);
    options.stream = arguments.finish({"out_dtype"});
    options.allocator = arguments.allocator();
  }

  void run() const { einsum(subscripts, a, b, out, options); }
  [[nodiscard]] auto candidates() const { return einsum_candidates(subscripts, a, b, out, options); }
  void record(TuningTable& table, double microseconds) const {
    table.record_einsum(subscripts, a, b, out, options, microseconds);
  }

  View a;
  View b;
  View out;
  std::string subscripts;
  EinsumOptions options;
};

nb::tuple spell_labels(int rank_a, int rank_b, const nb::dict& given) {
  std::string subscripts;
  Arguments("einsum", given).read("subscripts", subscripts);
  const EinsumLabels labels = einsum_labels(subscripts, rank_a, rank_b);
  return nb::make_tuple(labels.a, labels.b, labels.out);
}

}  // namespace

void add_einsum(nb::module_& native) {
  add_operation<EinsumCall>(native, "einsum");
  native.def("einsum_labels", &spell_labels);
}

}  // namespace estoc::python
