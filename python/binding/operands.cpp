// The operands that are made of several arrays: `estoc.Scaled` and `estoc.Prepacked`.
#include <estoc/error.hpp>

#include "arrays.hpp"
#include "prepacked_layout.hpp"

namespace estoc::python {
namespace {

// The places of the fields of `estoc._scaled.Stored` and of its `Extra`.
constexpr int data = 0, scales = 1, block = 2, origin = 3, dtype = 4, transposed = 5, extra = 6;
constexpr int zeros = 0, tensor_scale = 1, group_index = 2, scale_dtype = 3, odd = 4;
// And those of `estoc._prepacked.Packed`.
constexpr int memory = 0, layout = 1, packed_transposed = 2;

nb::tuple stored_in(nb::handle value) {
  static const nb::handle stored_name = PyUnicode_InternFromString("_stored");
  return nb::cast<nb::tuple>(nb::getattr(value, stored_name));
}

DType type_named(nb::handle name) { return dtype_named(nb::cast<const char*>(name)); }

View viewed_as(const View& view, DType type, const Dims& shape, const Dims& strides) {
  if (view.writable()) return {view.data(), type, shape, strides, view.device()};
  return {static_cast<const void*>(view.data()), type, shape, strides, view.device()};
}

/// Bytes stand in for the narrow floats that a framework or a checkpoint has no type for.
View bytes_as(DType type, const View& view) {
  return view.dtype() == DType::u8 ? viewed_as(view, type, view.shape(), view.strides()) : view;
}

/// Each byte holds two codes of the last axis, or only one if it is the last of a row that is `odd`.
View pairs_as(DType type, const View& bytes, bool is_odd, const Subject& subject) {
  const int last = bytes.rank() - 1;
  if (last < 0 || (bytes.shape()[last] > 1 && bytes.strides()[last] != 1 && !bytes.empty())) {
    throw Error(Error::Kind::value, subject.text() + ".data has strides " + to_string(bytes.strides()) +
                                        ", but 4-bit codes share bytes along its last axis, which must be contiguous; "
                                        "to transpose them, take .T of the Scaled");
  }
  Dims shape = bytes.shape();
  Dims strides = bytes.strides();
  for (int axis = 0; axis < last; ++axis) strides[axis] *= 2;
  shape[last] = 2 * shape[last] - (is_odd ? 1 : 0);
  strides[last] = 1;
  return viewed_as(bytes, type, shape, strides);
}

}  // namespace

Scaled ArrayReader::scaled_parts(nb::handle value, const Subject& subject) {
  const nb::tuple stored = stored_in(value);
  const nb::object more = stored[extra];
  const auto member = [&](const char* name) { return Subject{subject.call, subject.name, name}; };
  const DType type = type_named(stored[dtype]);
  const View held = view(stored[data], subject);
  Scaled result{
      is_sub_byte(type) ? pairs_as(type, held, nb::cast<bool>(more[odd]), subject) : bytes_as(type, held),
      bytes_as(more.is_none() ? DType::e8m0 : type_named(more[scale_dtype]), view(stored[scales], member(".scales"))),
      pair_of(stored[block], member(".block")), pair_of(stored[origin], member(".origin"))};
  if (!more.is_none()) {
    const auto read = [&](int field, const char* name, std::optional<View>& part) {
      if (!more[field].is_none()) part = view(more[field], member(name));
    };
    read(zeros, ".zeros", result.zeros);
    read(tensor_scale, ".tensor_scale", result.tensor_scale);
    read(group_index, ".group_index", result.group_index);
  }
  if (nb::cast<bool>(stored[transposed])) result = result.transposed();
  return result;
}

HeldOperand ArrayReader::weight(nb::handle value, const Subject& subject) {
  if (!nb::isinstance<nb::tuple>(value)) return operand(value, subject);
  const auto parts = nb::borrow<nb::tuple>(value);
  if (parts.size() != 4) subject.refuse_type(value, "it must be its data, scales, block and origin");
  const auto member = [&](const char* name) { return Subject{subject.call, subject.name, name}; };
  const Scaled stored{view(parts[data], subject), bytes_as(DType::e8m0, view(parts[scales], member(".scales"))),
                      pair_of(parts[block], member(".block")), pair_of(parts[origin], member(".origin"))};
  return stored.transposed();
}

HeldOperand ArrayReader::prepacked(nb::handle value, const Subject& subject) {
  const nb::tuple stored = stored_in(value);
  const auto [parts, packing] =
      prepacked_parts(nb::cast<const char*>(stored[layout]), view(stored[memory], subject), subject);
  if (nb::cast<bool>(stored[packed_transposed])) return Operand(parts.transposed(), packing.transposed());
  return Operand(parts, packing);
}

}  // namespace estoc::python
