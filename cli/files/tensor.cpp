#include "files/tensor.hpp"

#include <algorithm>

#include "bench_device/elements.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

Dims packed_strides(const Dims& shape, Tensor::Order order) {
  Dims strides = shape;
  std::int64_t stride = 1;
  for (int step = 0; step < shape.size(); ++step) {
    const int axis = order == Tensor::Order::row_major ? shape.size() - 1 - step : step;
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

}  // namespace

std::uint64_t bytes_of(DType type, const Dims& shape, std::string_view subject) {
  // Even an empty array needs strides that fit.
  std::int64_t bytes = size_of(type);
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(extent, 1), &bytes)) {
      fail("{} is {}, which is too large to address", subject, to_string(shape));
    }
  }
  return std::find(shape.begin(), shape.end(), 0) == shape.end() ? static_cast<std::uint64_t>(bytes) : 0;
}

std::int64_t count_batches(const Dims& shape) {
  std::int64_t count = 1;
  for (int axis = 0; axis < shape.size() - 3; ++axis) count *= shape[axis];
  return count;
}

View batch_at(const View& view, const Dims& shape, std::int64_t number) {
  View part = view;
  for (int from_end = 4; from_end <= view.rank(); ++from_end) {
    const std::int64_t extent = shape[shape.size() - from_end];
    const std::int64_t index = view.shape()[view.rank() - from_end] == 1 ? 0 : number % extent;
    part = part.slice(-from_end, index, index + 1);
    number /= extent;
  }
  Dims extents;
  Dims strides;
  for (int axis = std::max(view.rank() - 3, 0); axis < view.rank(); ++axis) {
    extents.push_back(view.shape()[axis]);
    strides.push_back(view.strides()[axis]);
  }
  return {part.data(), view.dtype(), extents, strides, view.device()};
}

Tensor::Tensor(DType type, const Dims& shape, Device device, Order order)
    : bytes_(bytes_of(type, shape, "an array")),
      memory_(std::make_shared<Buffer>(device, bytes_)),
      view_(memory_->data(), type, shape, packed_strides(shape, order), device) {}

Tensor Tensor::transposed() const {
  Tensor swapped = *this;
  swapped.view_ = view_.transposed();
  return swapped;
}

Tensor Tensor::reshaped(const Dims& shape) const {
  Tensor other = *this;
  other.view_ = View(view_.data(), view_.dtype(), shape, view_.device());
  return other;
}

Tensor Tensor::as_codes(DType type, const Dims& shape) const {
  Dims padded = shape;
  if (is_sub_byte(type)) padded[shape.size() - 1] += shape[shape.size() - 1] % 2;
  Tensor codes = *this;
  codes.view_ = View(view_.data(), type, shape, packed_strides(padded, Order::row_major), view_.device());
  return codes;
}

Tensor Tensor::laid_out_alike(DType type, std::size_t bytes, Device device) const {
  Tensor other(DType::u8, {static_cast<std::int64_t>(bytes)}, device);
  other.view_ = View(other.view_.data(), type, view_.shape(), view_.strides(), device);
  return other;
}

Tensor Tensor::on(Device device) const {
  if (device == view_.device()) return *this;
  Tensor moved = laid_out_alike(view_.dtype(), bytes_, device);
  if (device.kind == Device::Kind::cpu) {
    memory_->copy_to_host(moved.view_.data(), bytes_);
  } else {
    moved.memory_->copy_from_host(view_.data(), bytes_);
  }
  return moved;
}

Tensor Tensor::as_f32() const {
  if (view_.dtype() == DType::f32) return *this;
  Tensor converted = laid_out_alike(DType::f32, bytes_of(DType::f32, view_.shape(), "an array"), Device::cpu());
  auto* const values = static_cast<float*>(converted.view_.data());
  const auto count = static_cast<std::int64_t>(converted.bytes_ / sizeof(float));
  for (std::int64_t index = 0; index < count; ++index) {
    values[index] = static_cast<float>(read_element(view_.data(), view_.dtype(), index));
  }
  return converted;
}

}  // namespace estoc::cli
