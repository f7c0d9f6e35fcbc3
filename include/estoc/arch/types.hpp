// The operands of instructions, the same on the hardware and on the simulator.
#pragma once

#include <cstdint>

#include <estoc/config.hpp>

namespace estoc::arch {

/// An mbarrier in shared memory. A phase completes when its pending arrivals and pending bytes are both zero.
struct alignas(8) Barrier {
  std::uint64_t state;
};

/// A `CUtensorMap` of rank 1 to 5. Pass it inside a `const __grid_constant__` kernel parameter.
struct alignas(128) TensorMap {
  std::uint64_t opaque[16];
};

/// Where a box starts in a tensor map of rank 3, in elements. `column` runs along the contiguous axis.
struct BoxOrigin {
  int column = 0;
  int row = 0;
  int batch = 0;
};

/// Where a box starts in a tensor map of any rank, in elements. The contiguous axis comes first.
template <int Rank>
struct Coord {
  static_assert(Rank >= 1 && Rank <= 5, "a tensor map has rank 1 to 5");
  static constexpr int rank = Rank;
  int index[Rank] = {};
};

/// Where a box starts in an im2col map: a channel, one of the filter's positions from the innermost axis on, and an
/// image. Each row of the box is the pixel that lies `offsets` from its position, which choose the tap.
template <int Rank>
struct Im2colCoord {
  static_assert(Rank >= 3 && Rank <= 5, "an im2col map has rank 3 to 5");
  Coord<Rank> start;
  std::uint16_t offsets[Rank - 2] = {};
};

namespace detail {

ESTOC_HOST_DEVICE Coord<3> coord_of(BoxOrigin at) { return {{at.column, at.row, at.batch}}; }

template <int Rank>
ESTOC_HOST_DEVICE Coord<Rank> coord_of(Coord<Rank> at) {
  return at;
}

}  // namespace detail

/// A cache hint: how readily L2 gives up the lines that a copy touches, in the encoding that `createpolicy` produces.
enum class Eviction : std::uint64_t {
  normal = 0x1000'0000'0000'0000,
  first = 0x12F0'0000'0000'0000,
  last = 0x14F0'0000'0000'0000,
};

/// Which axis of an MMA operand is contiguous: K, or else M for A and N for B.
enum class Major : std::uint8_t { k, mn };

}  // namespace estoc::arch
