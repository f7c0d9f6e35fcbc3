#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <estoc/grouped_gemm.hpp>

#include "core/arguments.hpp"
#include "ops/gemm/problem.hpp"

namespace estoc::detail {

/// The operands of one product: a whole call's, or those of an item of a list.
struct Product {
  std::string_view call;
  Operand a;
  Operand b;
  Operand d;
  const std::optional<View>& c;
  const std::optional<View>& bias;
  const Groups* groups = nullptr;
  std::int64_t item = -1;
  std::string_view d_name = "d";
  bool stores_d = true;  // If not, `d` only gives the product a shape and a type.

  [[nodiscard]] Argument argument(std::string_view name, const View& view) const {
    return {call, name, view, {}, item};
  }

  template <class Visit>
  void for_each_output(Visit visit) const {
    if (stores_d) visit_operand(d_name, d, visit);
  }

  template <class Visit>
  void for_each_input(Visit visit) const {
    visit_operand("a", a, visit);
    visit_operand("b", b, visit);
    if (c) visit(argument("c", *c));
    if (bias) visit(argument("bias", *bias));
  }

  template <class Visit>
  void visit_operand(std::string_view name, Operand operand, Visit& visit) const {
    argument(name, operand.data()).for_each_part(operand.scaled(), visit);
  }
};

/// Throws unless the arguments make a valid problem. It reads no group's numbers, nor `options.c` or `options.bias`.
GemmProblem checked_product(const Product& product, const GemmOptions& options);

/// The same for operands of any rank, whose shapes the caller has checked, and which may be complex. The problem has
/// their addresses and types and the options, but no extents yet, and its strides mean nothing.
GemmProblem checked_operands(const Product& product, const GemmOptions& options);

GemmProblem checked_gemm(std::string_view call, Operand a, Operand b, Operand d, const GemmOptions& options,
                         const Groups* groups = nullptr);

}  // namespace estoc::detail
