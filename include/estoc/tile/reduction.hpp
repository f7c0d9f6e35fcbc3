// Combining one value from each thread, along one axis of a block.
//
// `Block` is how the threads are arranged, x fastest; the launch may give it that shape, or any other of the same size.
// A value is of any trivially copyable type. `combine(earlier, later)` must be associative, and need not commute.
// Every thread gets the result, with the same bits on every run.
#pragma once

#include <cstdint>
#include <type_traits>

#include <estoc/arch/arch.hpp>
#include <estoc/tile/geometry.hpp>
#include <estoc/tile/thread_index.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc {

enum class BlockAxis : std::uint8_t { x, y, z };

namespace detail {

template <Extent Block, BlockAxis Axis>
struct ThreadsAlong {
  static_assert(is_power_of_two(Block.x) && is_power_of_two(Block.y) && is_power_of_two(Block.z) &&
                    Block.volume() <= 1024,
                "a reduction's block has at most 1024 threads, and extents that are powers of two");

  ESTOC_PORTABLE static constexpr unsigned pick(std::int64_t x, std::int64_t y, std::int64_t z) {
    return static_cast<unsigned>(Axis == BlockAxis::x ? x : Axis == BlockAxis::y ? y : z);
  }

  static constexpr unsigned total = Block.volume();
  static constexpr unsigned step = pick(1, Block.x, Block.x* Block.y);  ///< Between the numbers of neighbours.
  static constexpr unsigned in_block = pick(Block.x, Block.y, Block.z);
  static constexpr unsigned in_warp = pick(warp_span(Block).x, warp_span(Block).y, warp_span(Block).z);
};

template <class T>
ESTOC_DEVICE T exchange_lanes(unsigned lanes, T value, unsigned flip) {
  static_assert(std::is_trivially_copyable_v<T>, "a reduction's values must be trivially copyable");
  constexpr int count = (sizeof(T) + 3) / 4;
  std::uint32_t words[count] = {};
  memcpy(words, &value, sizeof(T));
  ESTOC_UNROLL
  for (int i = 0; i < count; ++i) words[i] = __shfl_xor_sync(lanes, words[i], static_cast<int>(flip));
  memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

}  // namespace detail

/// Combines by shuffles the lanes that differ only along `Axis`: as many as `warp_span(Block)` has there, and by
/// default the whole warp. Every lane calls it.
template <Extent Block = Extent{warp_threads}, BlockAxis Axis = BlockAxis::x, class T, class Combine>
ESTOC_DEVICE T warp_reduce(T value, Combine combine) {
  using Threads = detail::ThreadsAlong<Block, Axis>;
  constexpr unsigned lanes = ~0U >> (warp_threads - estoc::min(Threads::total, warp_threads));
  ESTOC_UNROLL
  for (unsigned flip = Threads::step; flip < Threads::step * Threads::in_warp; flip *= 2) {
    const T other = detail::exchange_lanes(lanes, value, flip);
    const bool is_later = (thread_index() & flip) != 0;
    value = combine(is_later ? other : value, is_later ? value : other);
  }
  return value;
}

/// Lives in shared memory, and combines all the threads of a block that differ only along `Axis`.
template <class T, Extent Block, BlockAxis Axis = BlockAxis::x>
class BlockReduction {
  using Threads = detail::ThreadsAlong<Block, Axis>;
  static constexpr unsigned warps = Threads::in_block / Threads::in_warp;

 public:
  /// Every thread of the block calls this, and may call it again at once. It is a block barrier only if the axis spans
  /// several warps.
  template <class Combine>
  ESTOC_DEVICE T reduce(T value, Combine combine) {
    value = warp_reduce<Block, Axis>(value, combine);
    if constexpr (warps > 1) {
      const auto thread = static_cast<unsigned>(thread_index());
      const unsigned along = thread / Threads::step % Threads::in_block;
      const unsigned line = thread % Threads::step + thread / (Threads::step * Threads::in_block) * Threads::step;
      if (along % Threads::in_warp == 0) partials_[along / Threads::in_warp][line] = value;
      __syncthreads();
      value = partials_[0][line];
      ESTOC_UNROLL
      for (unsigned warp = 1; warp < warps; ++warp) value = combine(value, partials_[warp][line]);
      __syncthreads();
    }
    return value;
  }

 private:
  T partials_[warps][warps > 1 ? Threads::total / Threads::in_block : 1];
};

}  // namespace estoc
