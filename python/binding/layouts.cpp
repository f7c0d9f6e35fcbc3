// Layouts are passed as text, so Python shares the evaluator of `estoc layout`, and with it every rule and message.
#include <nanobind/stl/string.h>

#include <estoc/layout/banks.hpp>
#include <estoc/layout/expression.hpp>

#include "parts.hpp"

namespace estoc::python {
namespace {

namespace nb = nanobind;

SwizzledLayout layout_of(const std::string& expression) {
  const LayoutValue value = evaluate_layout_expression(expression);
  if (const auto* plain = std::get_if<Layout>(&value)) return {{}, *plain};
  if (const auto* swizzled = std::get_if<SwizzledLayout>(&value)) return *swizzled;
  throw Error(Error::Kind::value, "Layout: the expression gives " + to_string(value) + ", but it must give a layout");
}

}  // namespace

void add_layouts(nb::module_& native) {
  native.def("evaluate_layout",
             [](const std::string& expression) { return to_string(evaluate_layout_expression(expression)); });
  native.def("layout_parts", [](const std::string& expression) {
    const auto [swizzle, layout] = layout_of(expression);
    return nb::make_tuple(to_string(layout.shape), to_string(layout.stride),
                          nb::make_tuple(swizzle.bits, swizzle.base, swizzle.shift));
  });
  native.def("bank_conflicts", [](const std::string& expression, std::int64_t element_bits, std::int64_t vector) {
    const BankConflicts found = bank_conflicts(layout_of(expression), {element_bits, vector});
    return nb::make_tuple(found.ways, found.passes, found.ideal_passes);
  });
}

}  // namespace estoc::python
