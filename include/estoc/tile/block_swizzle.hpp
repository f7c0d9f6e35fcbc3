// Tile orders (rasterization) with their constructors, which throw. A kernel that only follows an order can include
// tile/device/block_swizzle.hpp.
#pragma once

#include <cstdint>
#include <string>

#include <estoc/error.hpp>
#include <estoc/numeric/arithmetic.hpp>
#include <estoc/numeric/fast_divisor.hpp>
#include <estoc/tile/device/block_swizzle.hpp>

namespace estoc {
namespace detail {

inline std::uint32_t tile_count(std::int64_t outer, std::int64_t inner) {
  if (outer < 0 || inner < 0 || max(outer, inner) > INT32_MAX || outer * inner > INT32_MAX) {
    throw Error(Error::Kind::value, "block swizzle: there are " + std::to_string(outer) + "x" + std::to_string(inner) +
                                        " tiles, but there must be from 0 to 2^31 - 1");
  }
  return static_cast<std::uint32_t>(outer * inner);
}

/// An empty grid is never divided, but its divisors must still exist.
inline FastDivisor<std::uint32_t> divisor_of(std::int64_t count) {
  return FastDivisor<std::uint32_t>(static_cast<std::uint32_t>(max(count, 1)));
}

}  // namespace detail

inline LinearSwizzle::LinearSwizzle(std::int64_t rows, std::int64_t columns)
    : size_(detail::tile_count(rows, columns)), columns_(detail::divisor_of(columns)) {}

inline BandedSwizzle::BandedSwizzle(std::int64_t rows, std::int64_t columns, std::int64_t height)
    : size_(detail::tile_count(rows, columns)),
      last_column_(static_cast<std::uint32_t>(columns - 1)),
      height_(detail::divisor_of(min(height, rows))),
      last_height_(detail::divisor_of(rows % height_.divisor())),
      band_(detail::divisor_of(height_.divisor() * columns)),
      full_bands_(static_cast<std::uint32_t>(rows / height_.divisor())) {
  if (height < 1) {
    throw Error(Error::Kind::value, "block swizzle: height is " + std::to_string(height) + ", but it must be positive");
  }
}

template <class Inner>
BatchedSwizzle<Inner>::BatchedSwizzle(const Inner& inner, std::int64_t batches)
    : inner_(inner), size_(detail::tile_count(batches, inner.size())), batch_(detail::divisor_of(inner.size())) {}

}  // namespace estoc
