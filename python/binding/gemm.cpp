// gemm, grouped_gemm and gemm_list. estoc/_ops/gemm.py declares their keywords.
#include <estoc/grouped_gemm.hpp>

#include "operation.hpp"
#include "parts.hpp"

namespace estoc::python {
namespace {

/// Reads the options of every GEMM, and refuses any keyword that is left.
GemmOptions gemm_options(Arguments& arguments) {
  GemmOptions options;
  arguments.read_epilogue(options);
  arguments.read("math", options.math, {"ieee", "tf32", "fast"});
  arguments.read("workspace", options.workspace);
  arguments.read("kernel", options.kernel);
  arguments.read("max_threads", options.max_threads);
  arguments.read("max_sms", options.max_sms);
  arguments.read("batch_invariant", options.batch_invariant);
  arguments.read("constant_b", options.constant_b);
  arguments.read("tuning", options.tuning);
  arguments.read("quantize_a", options.quantize_a);
  arguments.read("a_rows", options.a_rows);
  arguments.read("d_rows", options.d_rows);
  options.stream = arguments.finish({"out_dtype"});
  options.allocator = arguments.allocator();
  return options;
}

struct GemmArrays {
  static constexpr std::size_t arrays = 3;

  GemmArrays(Arguments& arguments, nb::handle left, nb::handle right, nb::handle out)
      : a(arguments.operand(left, "a")), b(arguments.operand(right, "b")), d(arguments.operand(out, "out")) {}

  HeldOperand a;
  HeldOperand b;
  HeldOperand d;
};

struct GemmCall : GemmArrays {
  GemmCall(Arguments& arguments, nb::handle left, nb::handle right, nb::handle out)
      : GemmArrays(arguments, left, right, out), options(gemm_options(arguments)) {}

  void run() const { gemm(a, b, d, options); }
  [[nodiscard]] auto candidates() const { return gemm_candidates(a, b, d, options); }
  void record(TuningTable& table, double microseconds) const { table.record(a, b, d, options, microseconds); }

  GemmOptions options;
};

struct GroupedGemmCall : GemmArrays {
  GroupedGemmCall(Arguments& arguments, nb::handle left, nb::handle right, nb::handle out)
      : GemmArrays(arguments, left, right, out), groups(arguments.read_groups()), options(gemm_options(arguments)) {}

  void run() const {
    if (!groups) {
      throw Error(Error::Kind::type,
                  "grouped_gemm: there are no groups, but it needs one of ends, group_ids, counts and k_ends");
    }
    grouped_gemm(a, b, d, *groups, options);
  }

  /// Python's `gemm_candidates` takes the keywords of both calls, so the groups are optional here.
  [[nodiscard]] auto candidates() const {
    return groups ? grouped_gemm_candidates(a, b, d, *groups, options) : gemm_candidates(a, b, d, options);
  }

  static void record(TuningTable& /*table*/, double /*microseconds*/) {
    throw Error(Error::Kind::value, "TuningTable.record: call is grouped_gemm, but a table holds no grouped calls");
  }

  std::optional<Groups> groups;
  GemmOptions options;
};

/// Each problem is (a, b, out, c, bias).
void run_gemm_list(const nb::list& problems, const nb::dict& given) {
  Arguments arguments("gemm_list", given);
  std::vector<GemmItem> items;
  for (const nb::handle problem : problems) {
    const auto operand = [&](int place, const char* name) { return arguments.operand(problem[place], name); };
    const auto optional = [&](int place, const char* name) -> std::optional<View> {
      if (problem[place].is_none()) return std::nullopt;
      return arguments.view(problem[place], name);
    };
    items.push_back({operand(0, "a"), operand(1, "b"), operand(2, "out"), optional(3, "c"), optional(4, "bias")});
  }
  const GemmOptions options = gemm_options(arguments);
  const nb::gil_scoped_release released;
  arguments.memory().retrying([&] { gemm_list(items, options); });
}

}  // namespace

void add_gemm(nb::module_& native) {
  add_operation<GemmCall>(native, "gemm");
  add_operation<GroupedGemmCall>(native, "grouped_gemm");
  native.def("gemm_list", &run_gemm_list);
}

}  // namespace estoc::python
