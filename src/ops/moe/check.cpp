#include "ops/moe/check.hpp"

#include <vector>

#include "core/activation_check.hpp"
#include "core/arguments.hpp"
#include "core/scaled_check.hpp"

namespace estoc::detail {
namespace {

constexpr std::initializer_list<DType> token_types{DType::f32, DType::f16, DType::bf16};
constexpr std::initializer_list<DType> index_types{DType::s32, DType::s64};

/// `axes` names them, as in "[T, H]".
void require_axes(const Argument& argument, int rank, const char* axes, std::initializer_list<DType> types) {
  if (argument.view.rank() != rank) fail(argument.subject_and_shape(), ", but it must be ", axes);
  require_type(argument, types);
}

/// `owner` is the argument that has an entry for each expert.
Slots checked_slots(const Argument& ids, const Argument& owner, std::int64_t first_expert) {
  require_axes(ids, 2, "[T, k]", index_types);
  const Slots slots{matrix_of(ids.view), ids.rows(), ids.columns(), owner.view.shape()[0], first_expert};
  constexpr std::int64_t most_slots = std::int64_t{1} << 30;
  if (slots.count() > most_slots) fail(ids.subject_and_shape(), ", but a call has at most 2^30 slots");
  if (slots.experts > most_experts) {
    fail(owner.subject_and_shape(), ", but a call has at most ", most_experts, " experts");
  }
  if (first_expert < 0) fail(ids.call, ": first_expert is ", first_expert, ", but it must not be negative");
  if (first_expert > INT64_MAX - most_experts) {
    fail(ids.call, ": first_expert is ", first_expert, ", but the last expert's id must fit in s64");
  }
  return slots;
}

void require_experts(const Argument& weight, Operand operand, const char* axes) {
  require_axes(weight, 3, axes,
               {DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::e5m2, DType::e2m1, DType::s8, DType::u8,
                DType::s4, DType::u4});
  const DType type = weight.view.dtype();
  const bool has_scales =
      operand.packing().sparse ? operand.scaled()->tensor_scale.has_value() : operand.scaled() != nullptr;
  if (!has_scales && (is_integer(type) || is_sub_byte(type))) {
    fail<Error::Kind::type>(weight.subject(), " is ", type, ", but such codes need scales");
  }
}

const char* gate_up_axes(bool gated) { return gated ? "[E, 2I, H]" : "[E, I, H]"; }

/// Any of the three may be the wrong one, so the message has them all.
void require_layer_shapes(const Argument& x, const Argument& gate_up, const Argument& down, bool gated) {
  const auto gate_up_is = [&](std::int64_t rows, std::int64_t columns) {
    return gate_up.view.shape() == Dims{down.batches(), rows, columns};
  };
  const int halves = gated ? 2 : 1;
  const bool down_fits = down.rows() == x.columns();
  if (down_fits && gate_up_is(halves * down.columns(), x.columns())) return;
  const char* hint = "";
  if (gate_up_is(x.columns(), halves * down.rows())) hint = ": the weights look transposed";
  if (gated && down_fits && gate_up_is(down.columns(), x.columns()))
    hint = ": experts with no gate need another activation";
  fail(x.subject_and_shape(), ", gate_up is ", gate_up.view.shape(), " and down is ", down.view.shape(),
       ", but they must be [T, H], ", gate_up_axes(gated), " and [E, H, I]", hint);
}

/// Adds the product's views to `inputs`.
ExpertProduct checked_expert_product(const Argument& weight, Operand operand, std::string_view bias_name,
                                     const std::optional<View>& bias, const MoeOptions& options,
                                     std::vector<Argument>& inputs) {
  require_reachable(weight, inputs.front());
  ExpertProduct product{.weight = checked_scaled_matrix(weight, operand).transposed(),
                        .quantizes_input = options.quantize_a.value_or(is_fp8(weight.view.dtype()))};
  weight.for_each_part(operand.scaled(), [&](const Argument& part) { inputs.push_back(part); });
  if (!bias) return product;
  const Argument& added = inputs.emplace_back(Argument{weight.call, bias_name, *bias});
  require_shape(added, {weight.batches(), weight.rows()}, "a row for each expert");
  require_type(added, token_types);
  const Matrix rows = matrix_of(*bias);
  product.bias = {rows.data, rows.type, rows.row_stride, 0, rows.column_stride};
  return product;
}

}  // namespace

MoeProblem checked_moe(const MoeOperands& operands, const MoeOptions& options) {
  constexpr std::string_view call = "moe";
  const Argument x{call, "x", operands.x};
  const Argument gate_up{call, "gate_up", operands.gate_up.data()};
  const Argument down{call, "down", operands.down.data()};
  const Argument ids{call, "ids", operands.ids};
  const Argument weights{call, "weights", operands.weights};
  const Argument y{call, "y", operands.y};
  require_enumerator(call, "activation", options.activation, Activation::clamped_swiglu, "estoc::Activation");
  require_gate_if_interleaved(call, options.activation, options.interleaved);
  const bool gated = is_gated(options.activation);
  require_axes(x, 2, "[T, H]", token_types);
  require_experts(gate_up, operands.gate_up, gate_up_axes(gated));
  require_experts(down, operands.down, "[E, H, I]");
  const Slots slots = checked_slots(ids, gate_up, options.first_expert);
  require_layer_shapes(x, gate_up, down, gated);
  require_shape(ids, {x.rows(), slots.k}, "[T, k]");
  require_shape(weights, ids.view.shape(), "[T, k]");
  require_shape(y, x.view.shape(), "[T, H]");
  require_type(weights, token_types);
  require_type(y, token_types);

  std::vector<Argument> inputs{x, ids, weights};
  MoeProblem problem{
      .device = x.view.device(),
      .slots = slots,
      .width = x.columns(),
      .inner = down.columns(),
      .x = matrix_of(x.view),
      .gate_up =
          checked_expert_product(gate_up, operands.gate_up, "gate_up_bias", options.gate_up_bias, options, inputs),
      .down = checked_expert_product(down, operands.down, "down_bias", options.down_bias, options, inputs),
      .weights = matrix_of(weights.view),
      .y = matrix_of(y.view),
      .activation = options.activation,
      .interleaved = options.interleaved,
      .limits = checked_limits(call, options)};
  problem.limits.batch_invariant = options.batch_invariant;
  require_placement(inputs, {y}, options.workspace);
  return problem;
}

SortProblem checked_sort(const View& ids, const SortedSlots& out, const SortByExpertOptions& options) {
  constexpr std::string_view call = "sort_by_expert";
  const Argument given{call, "ids", ids};
  const Argument ends{call, "ends", out.ends};
  const Argument tokens{call, "tokens", out.tokens};
  const Argument positions{call, "positions", out.positions};
  require_axes(ends, 1, "[E]", {DType::s32});
  const Slots slots = checked_slots(given, ends, options.first_expert);
  require_shape(tokens, {slots.count()}, "[T * k]");
  require_shape(positions, ids.shape(), "[T, k]");
  require_type(tokens, {DType::s32});
  require_type(positions, {DType::s32});
  require_placement({given}, {ends, tokens, positions}, options.workspace);
  return {ids.device(),
          slots,
          matrix_of(out.ends),
          matrix_of(out.tokens),
          matrix_of(out.positions),
          checked_limits(call, options)};
}

CombineProblem checked_combine(const View& rows, const View& positions, const View& y, const CombineOptions& options) {
  constexpr std::string_view call = "combine";
  const Argument terms{call, "rows", rows};
  const Argument places{call, "positions", positions};
  const Argument sums{call, "y", y};
  require_axes(terms, 2, "[R, H]", token_types);
  require_axes(places, 2, "[T, k]", index_types);
  require_shape(sums, {places.rows(), terms.columns()}, "[T, H]");
  require_type(sums, token_types);
  std::vector<Argument> inputs{terms, places};
  if (options.weights) {
    const Argument& weights = inputs.emplace_back(Argument{call, "weights", *options.weights});
    require_shape(weights, positions.shape(), "[T, k]");
    require_type(weights, token_types);
  }
  require_placement(inputs, {sums});
  return {.device = y.device(),
          .tokens = places.rows(),
          .k = places.columns(),
          .columns = terms.columns(),
          .row_count = terms.rows(),
          .rows = matrix_of(rows),
          .positions = matrix_of(positions),
          .weights = options.weights ? matrix_of(*options.weights) : Matrix{},
          .y = matrix_of(y),
          .limits = checked_limits(call, options)};
}

}  // namespace estoc::detail
