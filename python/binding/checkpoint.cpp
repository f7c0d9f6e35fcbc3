// The rules by which a checkpoint's scales are recognised, which the command shares.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "checkpoint/scale_names.hpp"
#include "checkpoint/scale_shapes.hpp"
#include "parts.hpp"

namespace estoc::python {
namespace {

nb::tuple companions(const detail::TensorNames& names, const std::string& stored, std::string_view type) {
  const detail::WeightCompanions found = names.companions(stored, dtype_named(type));
  nb::list neutral;
  for (const auto& [name, value, refusal] : found.neutral) neutral.append(nb::make_tuple(name, value, refusal));
  return nb::make_tuple(found.scales, neutral, found.unused);
}

nb::object scale_layout(const std::array<std::int64_t, 2>& weight, const std::string& name,
                        const std::vector<std::int64_t>& shape, std::string_view type,
                        const std::optional<detail::ScaleBlock>& stated) {
  detail::StoredScales scales{name, {}, dtype_named(type)};
  for (const std::int64_t extent : shape) scales.shape.push_back(extent);
  const auto layout = detail::scale_layout({weight[0], weight[1]}, scales, stated);
  if (!layout) return nb::none();
  return nb::make_tuple(nb::make_tuple(layout->block[0], layout->block[1]),
                        nb::make_tuple(layout->shape[0], layout->shape[1]));
}

}  // namespace

void add_checkpoint(nb::module_& native) {
  nb::class_<detail::TensorNames>(native, "TensorNames")
      .def(nb::init<const std::vector<std::string>&>())
      .def("stored_name", &detail::TensorNames::stored_name)
      .def("is_scale", &detail::TensorNames::is_scale)
      .def("companions", &companions);
  native.def("is_unused", &detail::is_unused);
  native.def("scale_layout", &scale_layout, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace estoc::python
