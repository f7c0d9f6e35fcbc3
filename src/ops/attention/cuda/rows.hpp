// An array of heads as the GPU kernels address it: a row is one head of one token.
#pragma once

#include <cstddef>
#include <cstdint>

#include <estoc/detail/element.hpp>
#include <estoc/detail/sequences.hpp>

namespace estoc::detail {

using Place = BasicPlace<int>;

struct HeadRows {
  std::byte* data = nullptr;
  std::int64_t batch_bytes = 0;
  std::int64_t token_bytes = 0;
  std::int64_t head_bytes = 0;
  std::int64_t column_bytes = 0;
  int columns = 0;
  int element_bytes = 0;
  DType type = DType::f32;
  bool aligned = false;  // Each row is contiguous, and starts on 16 bytes.

  /// An axis with one element counts as having no stride, so that whatever it was given cannot misalign the array.
  static HeadRows of(const Heads& array, std::int64_t batches, std::int64_t tokens, std::int64_t heads,
                     std::int64_t columns) {
    const Matrix& first = array.first;
    const int size = size_of(first.type);
    HeadRows rows{.data = static_cast<std::byte*>(first.data),
                  .batch_bytes = batches > 1 ? first.batch_stride * size : 0,
                  .token_bytes = tokens > 1 ? first.row_stride * size : 0,
                  .head_bytes = heads > 1 ? array.head_bytes : 0,
                  .column_bytes = columns > 1 ? first.column_stride * size : size,
                  .columns = static_cast<int>(columns),
                  .element_bytes = size,
                  .type = first.type};
    const auto strides = static_cast<std::uintptr_t>(rows.batch_bytes | rows.token_bytes | rows.head_bytes);
    rows.aligned = rows.column_bytes == size && (reinterpret_cast<std::uintptr_t>(rows.data) | strides) % 16 == 0;
    return rows;
  }

  static HeadRows of(const Heads& array, const Sequences& tokens, std::int64_t heads, std::int64_t columns) {
    return of(array, tokens.batches, tokens.rows, heads, columns);
  }

  /// Any number of batches of contiguous floats, in scratch memory.
  static HeadRows of_floats(void* data, std::int64_t tokens, std::int64_t heads, std::int64_t columns) {
    const Matrix first{data, DType::f32, tokens * heads * columns, heads * columns, 1};
    return of({first, columns * size_of(DType::f32)}, INT64_MAX, tokens, heads, columns);
  }

  [[nodiscard]] ESTOC_HOST_DEVICE bool present() const { return data != nullptr; }

  template <class T = std::byte>
  [[nodiscard]] ESTOC_HOST_DEVICE T* row(Place place, int head) const {
    return reinterpret_cast<T*>(data + place.batch * batch_bytes + place.row * token_bytes + head * head_bytes);
  }

  /// For an array of f32, f16 or bf16.
  [[nodiscard]] ESTOC_HOST_DEVICE float read(const std::byte* row, int column = 0) const {
    const void* const element = row + column * column_bytes;
    if (type == DType::f32) return *static_cast<const float*>(element);
    return type == DType::f16 ? static_cast<float>(*static_cast<const f16*>(element))
                              : static_cast<float>(*static_cast<const bf16*>(element));
  }

  ESTOC_HOST_DEVICE void write(std::byte* row, int column, float value) const {
    void* const element = row + column * column_bytes;
    if (type == DType::f32) {
      *static_cast<float*>(element) = value;
    } else {
      *static_cast<std::uint16_t*>(element) = type == DType::f16 ? f16(value).bits : bf16(value).bits;
    }
  }
};

}  // namespace estoc::detail
