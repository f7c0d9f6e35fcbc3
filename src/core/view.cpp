#include <cstddef>
#include <utility>

#include <estoc/view.hpp>

#include "core/message.hpp"

namespace estoc {

// For the library's files that see only its declaration, or must not compile a copy of their own.
template void detail::throw_wrong_type<>(const char* function, DType type, const char* rule);

namespace {

using detail::fail;

Dims packed_strides(const Dims& shape) {
  Dims strides = shape;
  std::int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    if (__builtin_mul_overflow(stride, std::max<std::int64_t>(shape[axis], 1), &stride)) {
      fail("view: shape is ", shape, ", but an array has fewer than 2^63 elements");
    }
  }
  return strides;
}

/// Lines that started in the middle of a byte would share it with the line before.
void require_lines_on_bytes(DType dtype, const Dims& shape, const Dims& strides) {
  bool has_packed_axis = false;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1 || strides[axis] % 2 == 0) continue;
    if (strides[axis] != 1 || std::exchange(has_packed_axis, true)) {
      fail("view: shape is ", shape, " with strides ", strides, ", but two ", dtype,
           " elements share a byte, so one stride may be 1 and the others must be even");
    }
  }
}

}  // namespace

void Dims::push_back(std::int64_t value) {
  if (size_ == max_rank) fail("view: a shape has ", max_rank + 1, " or more axes, but the most is ", max_rank);
  (*this)[size_++] = value;
}

std::string to_string(const Dims& shape) {
  if (shape.size() == 0) return "a scalar";
  std::string text;
  for (const std::int64_t extent : shape) text.append(text.empty() ? "" : "x").append(std::to_string(extent));
  return text;
}

View::View(void* data, DType dtype, const Dims& shape, Device device)
    : View(data, dtype, shape, packed_strides(shape), device) {}

View::View(const void* data, DType dtype, const Dims& shape, Device device)
    : View(data, dtype, shape, packed_strides(shape), device) {}

View::View(void* data, DType dtype, const Dims& shape, const Dims& strides, Device device)
    : data_(data), dtype_(dtype), device_(device), shape_(shape), strides_(strides) {
  if (strides.size() != shape.size()) {
    fail("view: there are ", strides.size(), " strides, but a shape of ", shape, " needs ", shape.size());
  }
  // With the span bounded here, no later offset can overflow.
  constexpr std::int64_t most_elements = std::int64_t{1} << 56;
  double span = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) fail("view: shape is ", shape, ", but no extent may be negative");
    if (shape[axis] > 1) span += static_cast<double>(shape[axis] - 1) * std::abs(static_cast<double>(strides[axis]));
    if (shape[axis] > most_elements || span > static_cast<double>(most_elements)) {
      fail("view: shape is ", shape, " with strides ", strides, ", but a view spans at most 2^56 elements");
    }
  }
  if (is_sub_byte(dtype) && !empty()) require_lines_on_bytes(dtype, shape, strides);
}

View::View(const void* data, DType dtype, const Dims& shape, const Dims& strides, Device device)
    : View(const_cast<void*>(data), dtype, shape, strides, device) {
  writable_ = false;
}

View View::transposed() const {
  if (rank() < 2) fail("transposed: the view is ", shape_, ", but it needs at least 2 axes");
  View result = *this;
  std::swap(result.shape_[rank() - 2], result.shape_[rank() - 1]);
  std::swap(result.strides_[rank() - 2], result.strides_[rank() - 1]);
  return result;
}

View View::slice(int axis, std::int64_t begin, std::int64_t end) const {
  if (axis < -rank() || axis >= rank()) fail("slice: axis is ", axis, ", but the view has ", rank(), " axes");
  if (axis < 0) axis += rank();
  if (begin < 0 || begin > end || end > shape_[axis]) {
    fail("slice: the range is ", begin, " to ", end, ", but axis ", axis, " runs from 0 to ", shape_[axis]);
  }
  View result = *this;
  result.shape_[axis] = end - begin;
  if (result.empty()) return result;
  const bool is_packed_axis = is_sub_byte(dtype_) && strides_[axis] == 1;
  if (is_packed_axis && (begin % 2 != 0 || (end % 2 != 0 && end != shape_[axis]))) {
    fail("slice: the range is ", begin, " to ", end, ", but two ", dtype_, " elements share a byte along axis ", axis,
         ", and a slice must not split one");
  }
  result.data_ = static_cast<std::byte*>(data_) + begin * strides_[axis] * size_in_bits(dtype_) / 8;
  return result;
}

}  // namespace estoc
