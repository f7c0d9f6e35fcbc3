#include "core/arguments.hpp"

#include <cmath>
#include <limits>

#include "core/message.hpp"
#include "core/overlap.hpp"

namespace estoc::detail {

std::string Argument::path() const {
  return item < 0 ? message(name, member) : message("items[", item, "].", name, member);
}

std::string Argument::subject() const { return message(call, ": ", path()); }

std::string Argument::subject_and_shape() const {
  return message(subject(), view.rank() == 1 ? " is a vector of " : " is ", view.shape());
}

void require_type(const Argument& argument, std::initializer_list<DType> allowed) {
  if (std::find(allowed.begin(), allowed.end(), argument.view.dtype()) != allowed.end()) return;
  std::string names;
  for (const DType& type : allowed) {
    if (!names.empty()) names += &type + 1 == allowed.end() ? " or " : ", ";
    names += name_of(type);
  }
  fail<Error::Kind::type>(argument.subject(), " is ", argument.view.dtype(), ", but it must be ", names);
}

void require_reachable(const Argument& argument, const Argument& other) {
  const View& view = argument.view;
  if (view.device() != other.view.device()) {
    fail(argument.subject(), " is on ", view.device(), ", but ", other.path(), " is on ", other.view.device(),
         "; all operands must be on one device");
  }
  if (view.empty()) return;
  if (view.data() == nullptr) fail(argument.subject(), " is a null pointer, but its shape is ", view.shape());
  if (listed_bits(view.dtype()) < 8) return;  // Any address serves, and `require_type` names an unknown type.
  const int alignment = size_of(real_type(view.dtype()));
  if (reinterpret_cast<std::uintptr_t>(view.data()) % static_cast<std::uintptr_t>(alignment) != 0) {
    fail(argument.subject(), " starts at ", view.data(), ", but ", view.dtype(), " elements must be aligned to ",
         alignment, " bytes");
  }
}

void require_matrix(const Argument& argument) {
  if (argument.view.rank() == 2 || argument.view.rank() == 3) return;
  fail(argument.subject(), " is ", argument.view.shape(), ", but it must have 2 axes, or 3 with the batch first");
}

void require_shape(const Argument& argument, const Dims& shape, const char* axes) {
  if (argument.view.shape() == shape) return;
  fail(argument.subject_and_shape(), ", but it must be ", axes, ", which is ", shape);
}

bool broadcasts_to(const Dims& shape, const Dims& to) {
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int other = axis + to.size() - shape.size();
    if (shape[axis] != 1 && (other < 0 || shape[axis] != to[other])) return false;
  }
  return true;
}

Dims batch_shape(const View& view, int matrix_axes) {
  Dims shape;
  for (int axis = 0; axis < view.rank() - matrix_axes; ++axis) shape.push_back(view.shape()[axis]);
  return shape;
}

void require_batches_of(const Argument& argument, const Argument& other, int others_matrix_axes) {
  if (argument.view.rank() <= 2) return;
  if (broadcasts_to(batch_shape(argument.view), batch_shape(other.view, others_matrix_axes))) return;
  fail(argument.subject(), " is ", argument.view.shape(), " and ", other.path(), " is ", other.view.shape(),
       ", but the batch must be the same in both, or 1 in ", argument.path());
}

void require_output(const Argument& argument) {
  const View& view = argument.view;
  if (!view.writable()) fail(argument.subject(), " is read-only, but it is an output");
  if (overlaps_itself(view)) {
    fail(argument.subject(), " is ", view.shape(), " with strides ", view.strides(),
         ", but an output's elements must not overlap one another");
  }
}

void require_apart(const Argument& output, const Argument& other) {
  if (!overlap(output.view, other.view)) return;
  const bool may_coincide =
      (output.name == "d" || output.name == "out") && other.name == "c" && output.item == other.item;
  fail(output.subject(), " at ", output.view.data(), " overlaps ", other.path(), " at ", other.view.data(),
       ", but an output must not overlap another operand",
       may_coincide ? message(", unless c is exactly ", output.name) : "");
}

void require_placement(const std::vector<Argument>& inputs, std::vector<Argument> outputs,
                       std::optional<std::span<std::byte>> workspace) {
  const Argument& first = inputs.front();
  const std::span<std::byte> bytes = workspace.value_or(std::span<std::byte>());
  const View scratch(bytes.data(), DType::u8, {std::ssize(bytes)}, first.view.device());
  outputs.push_back({first.call, "workspace", scratch});
  for (const Argument& input : inputs) require_reachable(input, first);
  for (const Argument& output : outputs) {
    require_reachable(output, first);
    require_output(output);
    for (const Argument& input : inputs) require_apart(output, input);
    for (const Argument* earlier = outputs.data(); earlier != &output; ++earlier) require_apart(output, *earlier);
  }
}

void require_not_negative(std::string_view call, std::string_view name, int value) {
  if (value < 0) fail(call, ": ", name, " is ", value, ", but it must be positive, or 0 for no limit");
}

void require_finite(std::string_view call, std::string_view name, double value) {
  if (std::abs(value) <= std::numeric_limits<float>::max()) return;
  fail(call, ": ", name, " is ", value, ", but it must be finite, and within the range of f32");
}

void fail_for_enumerator(std::string_view call, std::string_view name, int value, std::string_view type) {
  fail(call, ": ", name, " is ", value, ", which is not a value of ", type);
}

Matrix matrix_of(const View& view) {
  return {view.data(), view.dtype(), stride_from_end(view, 3), stride_from_end(view, 2), stride_from_end(view, 1)};
}

}  // namespace estoc::detail
