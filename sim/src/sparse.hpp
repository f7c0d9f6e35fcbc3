// The dense A that a sparse wgmma's kept elements and metadata stand for.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "fault.hpp"
#include "tensor_core.hpp"

namespace estoc::sim::detail {

/// Each lane's register.
using SparseMetadata = std::array<std::uint32_t, 32>;

/// A warp's rows as two K-major operands, for the first 32 bytes of K and the second. Their zeros are multiplied, so
/// unlike the hardware they make NaN of an infinite B.
using DenseSteps = std::array<std::array<std::byte, warp_rows * depth_bytes>, 2>;

inline DenseSteps expanded(const void* kept, Operand type, const SparseMetadata& metadata) {
  const bool wide = type == Operand::f16 || type == Operand::bf16;
  const int size = wide ? 2 : 1;
  DenseSteps dense{};
  for (int row = 0; row < warp_rows; ++row) {
    for (int four = 0; four < depth_bytes / size / 2; ++four) {
      const int lane = row % 8 * 4 + (wide ? four / 4 : row / 8 + four / 8 * 2);
      const int nibble = wide ? row / 8 * 4 + four % 4 : four % 8;
      const std::uint32_t places = metadata.at(lane) >> 4 * nibble & 15;
      if (places % 4 == places / 4) {
        fail("a sparse wgmma's metadata in lane ", lane, " is ", Hex{metadata.at(lane)},
             ", but the two places in nibble ", nibble, " must differ");
      }
      for (int which = 0; which < 2; ++which) {
        const int byte = (4 * four + static_cast<int>(places >> 2 * which & 3)) * size;
        std::memcpy(&dense.at(byte / depth_bytes).at(row * depth_bytes + byte % depth_bytes),
                    static_cast<const std::byte*>(kept) + row * depth_bytes + (2 * four + which) * size, size);
      }
    }
  }
  return dense;
}

}  // namespace estoc::sim::detail
