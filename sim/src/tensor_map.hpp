#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <estoc/sim/instructions.hpp>

namespace estoc::sim::detail {

/// What the simulator keeps in a tensor map's 128 bytes. Axes past its rank have one element.
struct Tensor {
  /// Along a spatial axis of an im2col map, the filter's positions run from `lower` to `upper` past the last pixel.
  struct Corners {
    std::int16_t lower;
    std::int16_t upper;
  };

  std::uintptr_t base;      // It may lie outside every allocation.
  std::uint32_t signature;  // Its bit 21 is 0, since programs clear that bit of a map's second word.
  std::uint8_t rank;
  std::uint8_t swizzle;  // In bytes, or 0.
  bool holds_floats;
  bool im2col;
  std::array<std::int64_t, max_tensor_rank> extents{1, 1, 1, 1, 1};
  std::array<std::int64_t, max_tensor_rank> strides;             // In bytes; the first is the size of an element.
  std::array<std::int16_t, max_tensor_rank> box{1, 1, 1, 1, 1};  // For im2col, its channels and its pixels.
  std::array<std::uint8_t, max_tensor_rank> steps{1, 1, 1, 1, 1};
  std::array<Corners, max_tensor_rank - 2> corners;

  [[nodiscard]] std::uint32_t row_bytes() const { return static_cast<std::uint32_t>(box[0] * strides[0]); }
  [[nodiscard]] int box_rows() const { return box[1] * box[2] * box[3] * box[4]; }
  [[nodiscard]] std::uint32_t box_bytes() const { return row_bytes() * box_rows(); }

  [[nodiscard]] bool is_spatial(int axis) const { return im2col && axis > 0 && axis < rank - 1; }
  [[nodiscard]] int first_position(int axis) const { return corners.at(axis - 1).lower; }
  [[nodiscard]] std::int64_t last_position(int axis) const { return extents.at(axis) - 1 + corners.at(axis - 1).upper; }
};

/// The rows of a box, one after another.
class BoxRows {
 public:
  BoxRows(const Tensor& tensor, const Coordinates& start);

  /// Of the current row. It may lie outside the tensor.
  [[nodiscard]] std::int64_t index(int axis) const { return position_.at(axis) + start_.offsets[axis]; }
  void advance();

 private:
  const Tensor& tensor_;
  const Coordinates& start_;
  std::array<std::int64_t, max_tensor_rank> position_{};
};

/// Faults unless an instruction can move the box at this place.
Tensor decode_tensor_map(const char* who, const arch::TensorMap& map, const Coordinates& at);

}  // namespace estoc::sim::detail
