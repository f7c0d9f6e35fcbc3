// moe, and its steps: route, sort_by_expert and combine. Their modules in estoc/_ops/ declare the keywords.
#include <estoc/moe.hpp>
#include <estoc/route.hpp>

#include "operation.hpp"
#include "parts.hpp"

namespace estoc::python {
namespace {

struct MoeCall {
  static constexpr std::size_t arrays = 6;

  MoeCall(Arguments& arguments, nb::handle tokens, nb::handle first, nb::handle second, nb::handle choices,
          nb::handle factors, nb::handle out)
      : x(arguments.view(tokens, "x")),
        gate_up(arguments.operand(first, "gate_up")),
        down(arguments.operand(second, "down")),
        ids(arguments.view(choices, "ids")),
        weights(arguments.view(factors, "weights")),
        y(arguments.view(out, "out")) {
    arguments.read_activation(options);
    arguments.read("gate_up_bias", options.gate_up_bias);
    arguments.read("down_bias", options.down_bias);
    arguments.read("quantize_a", options.quantize_a);
    arguments.read("first_expert", options.first_expert);
    arguments.read("batch_invariant", options.batch_invariant);
    arguments.finish_options(options, {"out_dtype"});
  }

  void run() const { moe(x, gate_up, down, ids, weights, y, options); }
  [[nodiscard]] auto candidates() const { return moe_candidates(x, gate_up, down, ids, weights, y, options); }

  View x;
  HeldOperand gate_up;
  HeldOperand down;
  View ids;
  View weights;
  View y;
  MoeOptions options;
};

struct RouteCall {
  static constexpr std::size_t arrays = 3;

  RouteCall(Arguments& arguments, nb::handle input, nb::handle choices, nb::handle factors)
      : logits(arguments.view(input, "logits")),
        ids(arguments.view(choices, "ids")),
        weights(arguments.view(factors, "weights")) {
    arguments.require_last_extent("k", ids, "ids");
    arguments.read("score", options.score, {"softmax", "sigmoid"});
    arguments.read("normalize", options.normalize);
    arguments.read("bias", options.bias);
    arguments.read("groups", options.groups);
    arguments.read("scale", options.scale);
    arguments.finish_options(options);
  }

  void run() const { route(logits, ids, weights, options); }
  [[nodiscard]] auto candidates() const { return route_candidates(logits, ids, weights, options); }

  View logits;
  View ids;
  View weights;
  RouteOptions options;
};

struct SortCall {
  static constexpr std::size_t arrays = 4;

  SortCall(Arguments& arguments, nb::handle choices, nb::handle ends, nb::handle tokens, nb::handle positions)
      : ids(arguments.view(choices, "ids")),
        out{arguments.view(ends, "ends"), arguments.view(tokens, "tokens"), arguments.view(positions, "positions")} {
    arguments.require_last_extent("experts", out.ends, "ends");
    arguments.read("first_expert", options.first_expert);
    arguments.finish_options(options);
  }

  void run() const { sort_by_expert(ids, out, options); }
  [[nodiscard]] auto candidates() const { return sort_by_expert_candidates(ids, out, options); }

  View ids;
  SortedSlots out;
  SortByExpertOptions options;
};

struct CombineCall {
  static constexpr std::size_t arrays = 3;

  CombineCall(Arguments& arguments, nb::handle terms, nb::handle places, nb::handle out)
      : rows(arguments.view(terms, "rows")),
        positions(arguments.view(places, "positions")),
        y(arguments.view(out, "out")) {
    arguments.read("weights", options.weights);
    arguments.finish_options(options, {"out_dtype"});
  }

  void run() const { combine(rows, positions, y, options); }
  [[nodiscard]] auto candidates() const { return combine_candidates(rows, positions, y, options); }

  View rows;
  View positions;
  View y;
  CombineOptions options;
};

}  // namespace

void add_moe(nb::module_& native) {
  add_operation<MoeCall>(native, "moe");
  add_operation<RouteCall>(native, "route");
  add_operation<SortCall>(native, "sort_by_expert");
  add_operation<CombineCall>(native, "combine");
}

}  // namespace estoc::python
