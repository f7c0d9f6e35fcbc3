// The lines of threads along one axis of a block, and how warps cut them. It all folds away for a constant shape.
#pragma once

#include <cstdint>

#include <estoc/tile/device/geometry.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc {

enum class BlockAxis : std::uint8_t { x, y, z };

/// The shape that this block was launched with.
ESTOC_DEVICE Extent block_extent() { return {blockDim.x, blockDim.y, blockDim.z}; }

namespace detail {

/// A line is the threads that differ only along the axis. A piece is as much of a line as lies in one warp.
struct ThreadLines {
  static constexpr unsigned lanes = warp_threads;

  unsigned threads;
  unsigned step;  // Between the numbers of neighbours in a line.
  unsigned length;

  ESTOC_HOST_DEVICE static constexpr ThreadLines of(Extent block, BlockAxis axis) {
    const auto pick = [axis](std::int64_t x, std::int64_t y, std::int64_t z) {
      return static_cast<unsigned>(axis == BlockAxis::x ? x : axis == BlockAxis::y ? y : z);
    };
    return {static_cast<unsigned>(block.volume()), pick(1, block.x, block.x * block.y),
            pick(block.x, block.y, block.z)};
  }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr unsigned count() const { return threads / length; }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr unsigned line_of(unsigned thread) const {
    return thread % step + thread / (step * length) * step;
  }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr unsigned place_of(unsigned thread) const { return thread / step % length; }

  /// Each bit of a thread's number then belongs either to its place or to its line.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool regular() const { return is_power_of_two(step * length); }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr unsigned longest_piece() const {
    return min(length, ceil_div(lanes, step));
  }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr unsigned most_pieces() const {
    if (regular()) return length / longest_piece();
    return threads <= lanes ? 1 : min(length, ceil_div((length - 1) * step, lanes) + 1);
  }

  /// Which piece of the line of `thread` holds the place `place`.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr unsigned piece_at(unsigned thread, unsigned place) const {
    if (regular() || step >= lanes) return place / longest_piece();
    return ((thread - place_of(thread) * step) % lanes + place * step) / lanes;
  }

  /// How many threads of its piece come before a thread, and how many after.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr unsigned before(unsigned thread) const {
    return regular() ? place_of(thread) % longest_piece() : min(place_of(thread), thread % lanes / step);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr unsigned after(unsigned thread) const {
    return min(length - 1 - place_of(thread), (lanes - 1 - thread % lanes) / step);
  }

  /// The lanes of a thread's warp that exist.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr unsigned warp_mask(unsigned thread) const {
    return threads % lanes == 0 || thread / lanes < threads / lanes ? ~0U : (1U << threads % lanes) - 1;
  }
};

template <Extent Block, BlockAxis Axis>
ESTOC_HOST_DEVICE constexpr ThreadLines lines_of() {
  static_assert(Block.x > 0 && Block.y > 0 && Block.z > 0 && Block.volume() <= 1024,
                "a reduction's block has 1 to 1024 threads");
  return ThreadLines::of({Block.x, Block.y, Block.z}, Axis);
}

}  // namespace detail
}  // namespace estoc
