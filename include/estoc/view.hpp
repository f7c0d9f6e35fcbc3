// Non-owning descriptions of arrays: what every call takes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

#include <estoc/detail/packing.hpp>
#include <estoc/device.hpp>
#include <estoc/dtype.hpp>

namespace estoc {

/// Extents or strides, outermost first.
class Dims {
 public:
  static constexpr int max_rank = 8;

  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  void push_back(std::int64_t value);

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const std::int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return values_.data() + size_; }
  std::int64_t operator[](int axis) const { return values_[static_cast<std::size_t>(axis)]; }
  std::int64_t& operator[](int axis) { return values_[static_cast<std::size_t>(axis)]; }

  friend bool operator==(const Dims&, const Dims&) = default;

 private:
  std::array<std::int64_t, max_rank> values_{};
  int size_ = 0;
};

/// "7168x576".
std::string to_string(const Dims& shape);

/// A pointer, an element type, a device, a shape and strides. Strides count elements and may be negative, or 0 to
/// broadcast. A view made from a pointer to const is refused as an output.
///
/// Elements of a 4-bit type lie two to a byte, the even one low, and the pointer is the byte of the first. One axis may
/// have a stride of 1, and every other stride must be even, so that each line starts on a byte.
class View {
 public:
  /// Packed, with the last axis contiguous.
  View(void* data, DType dtype, const Dims& shape, Device device = {});
  View(const void* data, DType dtype, const Dims& shape, Device device = {});
  /// `strides` is followed by a device always, so that braces around two numbers can mean only one thing.
  View(void* data, DType dtype, const Dims& shape, const Dims& strides, Device device);
  View(const void* data, DType dtype, const Dims& shape, const Dims& strides, Device device);

  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] const Dims& shape() const { return shape_; }
  [[nodiscard]] const Dims& strides() const { return strides_; }
  [[nodiscard]] int rank() const { return shape_.size(); }
  [[nodiscard]] bool writable() const { return writable_; }
  [[nodiscard]] bool empty() const { return std::find(shape_.begin(), shape_.end(), 0) != shape_.end(); }

  /// The last two axes swapped.
  [[nodiscard]] View transposed() const;
  /// Indices `begin` up to `end` of one axis. A negative axis counts from the last. It must not split a byte.
  [[nodiscard]] View slice(int axis, std::int64_t begin, std::int64_t end) const;

 private:
  void* data_;
  DType dtype_;
  bool writable_ = true;
  Device device_;
  Dims shape_;
  Dims strides_;
};

/// A matrix whose element (i, j) stands for `(data[i, j] - zeros[block]) * scales[block] * tensor_scale`, where `block`
/// is `((i + origin[0]) / block[0], (j + origin[1]) / block[1])`. Edge blocks may be partial. Per-tensor, per-row and
/// per-column scales are blocks of those shapes. Every part may have any strides. Fields are only ever added at the
/// end.
struct Scaled {
  View data;
  View scales;  ///< f32, f16, bf16, e4m3 or e8m0.
  std::array<std::int64_t, 2> block;
  std::array<std::int64_t, 2> origin{};  ///< Where a slice starts inside its first block.
  /// The zero points of integer `data`: integers of 4 or 8 bits, shaped like the scales.
  std::optional<View> zeros{};
  /// In f32: one value, or one for each matrix, row or column, in a shape that broadcasts to `data`'s. A vector runs
  /// along a batch's matrices or else along a weight's output features: its rows, unless blocks are one column wide.
  std::optional<View> tensor_scale{};
  /// GPTQ's scattered groups, in s32 or s64: the block of each index along K, as a vector or one for each matrix.
  /// Blocks are 1 along the other axis, and there may be any number of them along K. The CPU refuses a number that
  /// names no block, and a GPU clamps it.
  std::optional<View> group_index{};

  [[nodiscard]] Scaled transposed() const;
  /// As `View::slice`, keeping the scales that the slice needs. It may start and end inside blocks.
  [[nodiscard]] Scaled slice(int axis, std::int64_t begin, std::int64_t end) const;
};

/// A parameter that takes a `View`, a `Scaled` or a `Prepacked`. Like `std::string_view`, it must not outlive what it
/// was made from.
class Operand {
 public:
  Operand(const View& view) : data_(&view) {}                               // NOLINT(google-explicit-constructor)
  Operand(const Scaled& scaled) : data_(&scaled.data), scaled_(&scaled) {}  // NOLINT(google-explicit-constructor)
  /// For the library, as is `packing`: the parts of a `Prepacked`.
  Operand(const Scaled& parts, detail::Packing packing) : data_(&parts.data), scaled_(&parts), packing_(packing) {}

  [[nodiscard]] const View& data() const { return *data_; }
  /// Null for a plain view.
  [[nodiscard]] const Scaled* scaled() const { return scaled_; }
  [[nodiscard]] detail::Packing packing() const { return packing_; }

 private:
  const View* data_;
  const Scaled* scaled_ = nullptr;
  detail::Packing packing_;
};

/// A copy of an `Operand`, for where that would outlive what it was made from. The elements are still the caller's.
class HeldOperand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  HeldOperand(const View& view) : data_(view) {}
  HeldOperand(const Scaled& scaled) : data_(scaled.data), scaled_(scaled) {}
  HeldOperand(Operand operand) : data_(operand.data()), packing_(operand.packing()) {
    if (operand.scaled() != nullptr) scaled_ = *operand.scaled();
  }
  operator Operand() const { return scaled_ ? Operand(*scaled_, packing_) : Operand(data_); }
  // NOLINTEND(google-explicit-constructor)

 private:
  View data_;
  std::optional<Scaled> scaled_;
  detail::Packing packing_;
};

}  // namespace estoc
