#include "checkpoint/host_array.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include <estoc/detail/element.hpp>
#include <estoc/numeric/arithmetic.hpp>

#include "core/message.hpp"

namespace estoc::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "a word's low codes must be in its first byte");

/// The product of the extents, without the last `left_out` of them.
std::int64_t count_of(const Dims& shape, int left_out) {
  std::int64_t count = 1;
  for (int axis = 0; axis < shape.size() - left_out; ++axis) count *= shape[axis];
  return count;
}

/// An array that is empty may have any number of rows or matrices, and no loop should run over them.
std::int64_t loop_count(const HostArray& array, int left_out) {
  return array.bytes.empty() ? 0 : count_of(array.shape, left_out);
}

}  // namespace

HostArray::HostArray(DType element, const Dims& extents)
    : type(element), shape(extents), bytes(static_cast<std::size_t>(count_of(extents, 0) * size_of(element))) {}

double HostArray::number(std::int64_t position) const {
  const auto read = [&]<class T>(T) { return static_cast<double>(reinterpret_cast<const T*>(bytes.data())[position]); };
  if (type == DType::e8m0) return read(e8m0{});
  return is_integer(type) ? visit_integer_type(type, read) : visit_float_type(type, read);
}

std::string HostArray::place(std::int64_t position) const {
  std::string text;
  for (int axis = shape.size() - 1; axis >= 0; position /= shape[axis--]) {
    text = message(axis == 0 ? "[" : ", ", position % shape[axis], text.empty() ? "]" : text);
  }
  return text;
}

Dims with_matrix(Dims shape, std::int64_t rows, std::int64_t columns) {
  shape[shape.size() - 2] = rows;
  shape[shape.size() - 1] = columns;
  return shape;
}

HostArray transposed(const HostArray& array) {
  // A band of rows at a time, so that the cache holds each line until all its elements are read.
  constexpr std::int64_t band = 16;
  const std::int64_t rows = rows_of(array.shape);
  const std::int64_t columns = columns_of(array.shape);
  const int size = size_of(array.type);
  HostArray result(array.type, with_matrix(array.shape, columns, rows));
  for (std::int64_t matrix = 0; matrix < loop_count(array, 2); ++matrix) {
    const std::uint8_t* const from = array.bytes.data() + matrix * rows * columns * size;
    std::uint8_t* const to = result.bytes.data() + matrix * rows * columns * size;
    for (std::int64_t first = 0; first < rows; first += band) {
      for (std::int64_t column = 0; column < columns; ++column) {
        for (std::int64_t row = first; row < std::min(first + band, rows); ++row) {
          std::memcpy(to + (column * rows + row) * size, from + (row * columns + column) * size, size);
        }
      }
    }
  }
  return result;
}

HostArray widened_to_f32(const HostArray& array) {
  HostArray result(DType::f32, array.shape);
  std::int64_t position = 0;
  for (float& value : result.elements<float>()) value = static_cast<float>(array.number(position++));
  return result;
}

HostArray leading_bytes(const HostArray& array, std::int64_t count) {
  const std::int64_t pitch = columns_of(array.shape) * size_of(array.type);
  HostArray result(DType::u8, with_matrix(array.shape, rows_of(array.shape), count));
  for (std::int64_t row = 0; row < loop_count(result, 1); ++row) {
    std::copy_n(array.bytes.data() + row * pitch, count, result.bytes.data() + row * count);
  }
  return result;
}

HostArray unpacked_down(const HostArray& words, int bits, std::int64_t rows, std::span<const int> fields) {
  const int per_word = 32 / bits;
  const std::int64_t columns = columns_of(words.shape);
  HostArray codes(DType::u8, with_matrix(words.shape, rows, columns));
  for (std::int64_t line = 0; line < loop_count(codes, 1); ++line) {
    const std::int64_t row = line % rows;
    const auto* const from = reinterpret_cast<const std::uint32_t*>(words.bytes.data()) +
                             (line / rows * rows_of(words.shape) + row / per_word) * columns;
    std::uint8_t* const to = codes.bytes.data() + line * columns;
    const std::int64_t shift = bits * (fields.empty() ? row % per_word : fields[row % per_word]);
    for (std::int64_t column = 0; column < columns; ++column) {
      to[column] = static_cast<std::uint8_t>((from[column] >> shift) & ((1U << bits) - 1));
    }
  }
  return codes;
}

HostArray paired(const HostArray& codes) {
  const std::int64_t columns = columns_of(codes.shape);
  const std::int64_t pitch = ceil_div(columns, 2);
  HostArray result(DType::u8, with_matrix(codes.shape, rows_of(codes.shape), pitch));
  for (std::int64_t row = 0; row < loop_count(codes, 1); ++row) {
    const std::uint8_t* const from = codes.bytes.data() + row * columns;
    std::uint8_t* const to = result.bytes.data() + row * pitch;
    for (std::int64_t pair = 0; pair < columns / 2; ++pair) {
      to[pair] = static_cast<std::uint8_t>(from[2 * pair] | (from[2 * pair + 1] << 4));
    }
    if (columns % 2 != 0) to[pitch - 1] = from[columns - 1];
  }
  return result;
}

}  // namespace estoc::detail
