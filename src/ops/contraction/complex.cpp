#include "ops/contraction/complex.hpp"

namespace estoc::detail {
namespace {

/// The axis along which C and D have their parts, and `operand` supplies them.
ContractionAxis output_parts(const GemmProblem& operands, Slot operand, std::int64_t stride) {
  ContractionAxis parts{.extent = 2, .role = operand == slot_a ? Role::m : Role::n};
  parts.strides[operand] = stride;
  parts.strides[slot_c] = operands.c.present() ? 1 : 0;
  parts.strides[slot_d] = 1;
  return parts;
}

Contraction with_expanded(Contraction real, Slot expanded) {
  ContractionAxis rows{.extent = 2, .role = expanded == slot_d ? Role::m : Role::k};
  rows.strides[expanded == slot_a ? slot_b : slot_a] = 1;
  real.axes.push_back(rows);
  real.axes.push_back(expanded == slot_d ? output_parts(real.operands, slot_b, 1)
                                         : output_parts(real.operands, expanded, 0));
  real.expanded = expanded;
  return real;
}

}  // namespace

std::vector<Contraction> real_forms(const Contraction& contraction) {
  Contraction real = contraction;
  for (const Slot slot : {slot_a, slot_b, slot_c, slot_d}) {
    DType& type = matrix_in(real.operands, slot).type;
    if (!is_complex(type)) continue;
    type = real_type(type);
    for (ContractionAxis& axis : real.axes) axis.strides[slot] *= 2;
  }
  const bool a_is_complex = is_complex(contraction.operands.a.values.type);
  const bool b_is_complex = is_complex(contraction.operands.b.values.type);
  const bool has_terms = std::ranges::none_of(real.axes, [](const ContractionAxis& axis) { return axis.extent == 0; });
  if (a_is_complex && b_is_complex && has_terms) {
    // The forms add an element's terms in different orders, and which is cheapest depends on M.
    if (real.operands.limits.batch_invariant) return {with_expanded(real, slot_b)};
    return {with_expanded(real, slot_b), with_expanded(real, slot_a), with_expanded(real, slot_d)};
  }
  real.axes.push_back(output_parts(real.operands, b_is_complex ? slot_b : slot_a, has_terms ? 1 : 0));
  return {real};
}

}  // namespace estoc::detail
