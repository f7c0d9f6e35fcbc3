// The readers of checkpoints, which the command shares.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include <estoc/error.hpp>

#include "arrays.hpp"
#include "checkpoint/configured_block.hpp"
#include "checkpoint/scale_names.hpp"
#include "checkpoint/scale_shapes.hpp"
#include "checkpoint/weight.hpp"
#include "parts.hpp"

namespace estoc::python {
namespace {

nb::tuple companions(const detail::TensorNames& names, const std::string& stored, std::string_view type) {
  const detail::WeightCompanions found = names.companions(stored, dtype_named(type));
  nb::list neutral;
  for (const auto& [name, value, refusal] : found.neutral) neutral.append(nb::make_tuple(name, value, refusal));
  return nb::make_tuple(found.scales, neutral, found.unused);
}

Dims dims_of(const std::vector<std::int64_t>& extents) {
  Dims shape;
  for (const std::int64_t extent : extents) shape.push_back(extent);
  return shape;
}

nb::object scale_layout(const std::array<std::int64_t, 2>& weight, const std::string& name,
                        const std::vector<std::int64_t>& shape, std::string_view type,
                        const std::optional<detail::ScaleBlock>& stated) {
  const detail::StoredScales scales{name, dims_of(shape), dtype_named(type)};
  const auto layout = detail::scale_layout({weight[0], weight[1]}, scales, stated);
  if (!layout) return nb::none();
  return nb::make_tuple(nb::make_tuple(layout->block[0], layout->block[1]),
                        nb::make_tuple(layout->shape[0], layout->shape[1]));
}

/// From a string, or a list of (key, value) pairs of the same.
detail::Setting setting_of(std::string key, nb::handle value) {
  detail::Setting setting{std::move(key)};
  if (nb::try_cast(value, setting.text)) return setting;
  for (const nb::handle member : value)
    setting.members.push_back(setting_of(nb::cast<std::string>(member[0]), member[1]));
  return setting;
}

std::optional<detail::ScaleBlock> configured_block(nb::handle config, const std::array<std::int64_t, 2>& weight,
                                                   const std::vector<std::int64_t>& scales) {
  const detail::Setting root = setting_of("", config);
  return detail::configured_block(detail::Config(&root), {weight[0], weight[1]}, dims_of(scales));
}

/// An `estoc._checkpoint._Tensors`.
class PythonTensors final : public detail::TensorSource {
 public:
  explicit PythonTensors(nb::handle tensors) : tensors_(tensors) {}

  detail::TensorHeader header(const std::string& name) override {
    const nb::object found = tensors_.attr("header")(name);
    detail::TensorHeader header{dtype_named(nb::cast<const char*>(found[0])), {}};
    for (const nb::handle extent : found[1]) header.shape.push_back(nb::cast<std::int64_t>(extent));
    return header;
  }

  void copy(const std::string& name, detail::HostArray& array) override {
    const nb::object bytes = tensors_.attr("host_bytes")(name);
    const View view = ArrayReader().view(bytes, {"from_checkpoint", name.c_str()});
    if (view.shape() != Dims{std::ssize(array.bytes)})
      throw Error(Error::Kind::value, name + " changed while it was read");
    std::memcpy(array.bytes.data(), view.data(), array.bytes.size());
  }

 private:
  nb::handle tensors_;
};

std::vector<std::int64_t> extents_of(const Dims& shape) { return {shape.begin(), shape.end()}; }

nb::object part_of(const detail::HostArray& array) {
  return nb::make_tuple(nb::bytearray(array.bytes.data(), array.bytes.size()), name_of(array.type),
                        extents_of(array.shape));
}

nb::object part_of(const std::optional<detail::HostArray>& array) { return array ? part_of(*array) : nb::none(); }

/// Gives the fields of an `estoc._checkpoint._Weight`.
nb::tuple read_weight(nb::handle tensors, const std::vector<std::string>& names, nb::handle config) {
  PythonTensors source(tensors);
  const detail::Setting root = setting_of("", config);
  try {
    const detail::CheckpointWeight weight = detail::read_weight(source, names, detail::Config(&root));
    return nb::make_tuple(name_of(weight.type), extents_of(weight.shape), weight.block, weight.stored_codes,
                          part_of(weight.codes), part_of(weight.scales), part_of(weight.zeros),
                          part_of(weight.tensor_scale), part_of(weight.group_index), weight.unused, weight.warnings);
  } catch (const Error& refusal) {
    throw Error(refusal.kind(), std::string("from_checkpoint: ") + refusal.what());
  }
}

}  // namespace

void add_checkpoint(nb::module_& native) {
  nb::class_<detail::TensorNames>(native, "TensorNames")
      .def(nb::init<const std::vector<std::string>&>())
      .def("stored_name", &detail::TensorNames::stored_name)
      .def("is_scale", &detail::TensorNames::is_scale)
      .def("companions", &companions);
  native.def("read_weight", &read_weight);
  native.attr("max_config_depth") = detail::Setting::max_depth;
  native.attr("config_file_names") = detail::config_file_names;
  native.def("is_config", [](std::string_view file_name, nb::handle root) {
    return detail::Config::is_in(file_name, setting_of("", root));
  });
  native.def("configured_block", &configured_block);
  native.def("is_unused", &detail::is_unused);
  native.def("scale_layout", &scale_layout, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace estoc::python
