// Arrays in host memory, and the rearrangements that checkpoints need. Each works on the last two axes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <estoc/view.hpp>

namespace estoc::detail {

/// Packed, with the last axis contiguous. Its elements are whole bytes.
struct HostArray {
  /// All zero bits.
  HostArray(DType element, const Dims& extents);

  [[nodiscard]] std::int64_t size() const { return std::ssize(bytes) / size_of(type); }
  /// The element at a position in memory, of any real type. A u8 is an integer.
  [[nodiscard]] double number(std::int64_t position) const;
  /// That position as "[3, 17]", or nothing for a scalar.
  [[nodiscard]] std::string place(std::int64_t position) const;

  template <class T>
  [[nodiscard]] std::span<T> elements() {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  DType type;
  Dims shape;
  std::vector<std::uint8_t> bytes;
};

inline std::int64_t rows_of(const Dims& shape) { return shape[shape.size() - 2]; }
inline std::int64_t columns_of(const Dims& shape) { return shape[shape.size() - 1]; }

/// `shape` with its last two extents replaced.
Dims with_matrix(Dims shape, std::int64_t rows, std::int64_t columns);

HostArray transposed(const HostArray& array);

HostArray widened_to_f32(const HostArray& array);

/// The first `count` bytes of each row.
HostArray leading_bytes(const HostArray& array, std::int64_t count);

/// Each row of 32-bit words holds `32 / bits` rows of codes, from the low bits up or else in the fields that `fields`
/// lists. Gives the first `rows` of those, a code to a byte.
HostArray unpacked_down(const HostArray& words, int bits, std::int64_t rows, std::span<const int> fields = {});

/// Two neighbours of a row to a byte, the even one low.
HostArray paired(const HostArray& codes);

}  // namespace estoc::detail
