// Narrow numbers stored with no padding. Element i takes bits [i * w, (i + 1) * w) of the bytes, counted from the
// lowest bit of the first, which is the order that the tensor cores use. So four 6-bit elements fill three bytes.
#pragma once

#include <cstdint>

#include "estoc/config.hpp"
#include "estoc/numeric/arithmetic.hpp"
#include "estoc/numeric/floats.hpp"
#include "estoc/numeric/narrow_integers.hpp"

namespace estoc {
namespace detail {

/// Where an element lies: `byte_count` bytes from `first_byte`, starting at bit `shift` of that one.
template <class T>
struct PackedPlace {
  static constexpr std::uint64_t mask = (std::uint64_t{1} << bits_of<T>)-1;

  std::int64_t first_byte;
  int shift;
  int byte_count;

  ESTOC_HOST_DEVICE constexpr explicit PackedPlace(std::int64_t index)
      : first_byte((index * bits_of<T>) >> 3),
        shift(static_cast<int>((index * bits_of<T>)&7)),
        byte_count(ceil_div(shift + bits_of<T>, 8)) {}

  ESTOC_HOST_DEVICE constexpr std::uint64_t read(const std::uint8_t* bytes) const {
    std::uint64_t window = 0;
    for (int i = 0; i < byte_count; ++i) window |= std::uint64_t{bytes[first_byte + i]} << (8 * i);
    return window;
  }
};

}  // namespace detail

/// The bytes that `count` packed elements need.
template <class T>
ESTOC_HOST_DEVICE constexpr std::int64_t packed_bytes(std::int64_t count) {
  return ceil_div(count * bits_of<T>, 8);
}

/// Reads only the bytes that the element touches.
template <class T>
ESTOC_HOST_DEVICE constexpr T load_packed(const std::uint8_t* bytes, std::int64_t index) {
  const detail::PackedPlace<T> place(index);
  return T::from_bits(static_cast<typename T::Storage>((place.read(bytes) >> place.shift) & place.mask));
}

/// Leaves the neighbours as they were, but rewrites the bytes it shares with them: two threads must not store into one
/// byte at once.
template <class T>
ESTOC_HOST_DEVICE constexpr void store_packed(std::uint8_t* bytes, std::int64_t index, T value) {
  const detail::PackedPlace<T> place(index);
  const std::uint64_t others = place.read(bytes) & ~(place.mask << place.shift);
  const std::uint64_t window = others | ((value.bits & place.mask) << place.shift);
  for (int i = 0; i < place.byte_count; ++i) bytes[place.first_byte + i] = static_cast<std::uint8_t>(window >> (8 * i));
}

/// A fixed number of packed elements, and nothing else: `sizeof(PackedArray<e2m1, 32>)` is 16.
template <class T, int Count>
struct PackedArray {
  static constexpr int size = Count;

  std::uint8_t bytes[packed_bytes<T>(Count)];

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr T get(int index) const { return load_packed<T>(bytes, index); }
  ESTOC_HOST_DEVICE constexpr void set(int index, T value) { store_packed(bytes, index, value); }
};

}  // namespace estoc
