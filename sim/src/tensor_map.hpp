#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <estoc/arch/types.hpp>

namespace estoc::sim::detail {

/// What the simulator keeps in a tensor map's 128 bytes. Instructions take only rank 3, so later axes are left out.
struct Tensor {
  std::uint64_t signature;
  std::uintptr_t base;  // It may lie outside every allocation.
  std::array<std::int64_t, 3> extents;
  std::array<std::int64_t, 3> strides;  // In bytes; the first is the size of an element.
  std::array<int, 3> box;
  std::uint32_t rank;
  std::uint32_t swizzle;  // In bytes, or 0.
  bool holds_floats;
  bool skips_elements;

  [[nodiscard]] std::uint32_t row_bytes() const { return static_cast<std::uint32_t>(box[0] * strides[0]); }
  [[nodiscard]] std::uint32_t box_bytes() const { return row_bytes() * box[1] * box[2]; }
};

/// Faults unless an instruction can move the box at this place.
Tensor decode_tensor_map(const char* who, const arch::TensorMap& map, arch::BoxOrigin at);

}  // namespace estoc::sim::detail
