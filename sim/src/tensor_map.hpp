#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <estoc/sim/instructions.hpp>

namespace estoc::sim::detail {

/// What the simulator keeps in a tensor map's 128 bytes. Axes past its rank have one element.
struct Tensor {
  std::uint64_t signature;
  std::uintptr_t base;  // It may lie outside every allocation.
  std::array<std::int64_t, max_tensor_rank> extents{1, 1, 1, 1, 1};
  std::array<std::int64_t, max_tensor_rank> strides;  // In bytes; the first is the size of an element.
  std::array<int, max_tensor_rank> box{1, 1, 1, 1, 1};
  std::uint32_t rank;
  std::uint32_t swizzle;  // In bytes, or 0.
  bool holds_floats;
  bool skips_elements;

  [[nodiscard]] std::uint32_t row_bytes() const { return static_cast<std::uint32_t>(box[0] * strides[0]); }
  [[nodiscard]] int box_rows() const { return box[1] * box[2] * box[3] * box[4]; }
  [[nodiscard]] std::uint32_t box_bytes() const { return row_bytes() * box_rows(); }
};

/// Faults unless an instruction can move the box at this place.
Tensor decode_tensor_map(const char* who, const arch::TensorMap& map, const Coordinates& at);

}  // namespace estoc::sim::detail
