// Moving a chunk of a warp's accumulator straight between registers and a matrix of any type and strides.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <estoc/detail/accumulator_value.hpp>
#include <estoc/detail/element.hpp>
#include <estoc/kernel/common/params.hpp>
#include <estoc/tile/accumulator.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc::detail {

/// Where a warp's accumulator belongs. Only the elements above `row_end` and left of `column_end` exist.
struct Place {
  arch::BoxOrigin corner;
  int row_end = 0;
  int column_end = 0;

  [[nodiscard]] ESTOC_DEVICE Place moved_by(int columns) const {
    return {{corner.column + columns, corner.row, corner.batch}, row_end, column_end};
  }
  [[nodiscard]] ESTOC_DEVICE bool holds(int row, int column) const {
    return corner.row + row < row_end && corner.column + column < column_end;
  }
};

/// The value of an f16 or a bf16. A choice between two conversions is less code than a branch for each type.
ESTOC_DEVICE float widen_half(std::uint16_t bits, DType type) {
  return type == DType::f16 ? static_cast<float>(f16::from_bits(bits)) : static_cast<float>(bf16::from_bits(bits));
}

/// Asks for a warp's 16 rows of a matrix, so that they are in L2 when the mainloop ends. They must be contiguous, and
/// start at multiples of 16 bytes.
ESTOC_DEVICE void prefetch_rows(const Matrix& matrix, const Place& place, int columns) {
  if (lane_index() >= Accumulator<8>::rows || !place.holds(lane_index(), 0)) return;
  const int bytes = size_of(matrix.type);
  const int length = estoc::min(place.column_end - place.corner.column, columns) * bytes / 16 * 16;
  const std::int64_t offset = matrix.offset(place.corner.batch, place.corner.row + lane_index(), place.corner.column);
  if (length > 0) arch::prefetch_to_l2(static_cast<const std::byte*>(matrix.data) + offset * bytes, length);
}

class FragmentIo {
 public:
  ESTOC_DEVICE explicit FragmentIo(const EpilogueMatrix& target) : matrix_(target.matrix), paired_(target.paired) {}

  /// Elements outside the matrix are zero.
  template <class Chunk>
  [[nodiscard]] ESTOC_DEVICE Chunk load(Place place) const {
    using Value = typename Chunk::Value;
    Chunk chunk;
    if (size_of(matrix_.type) == sizeof(Value) || std::is_integral_v<Value>) {
      load_elements<Chunk>(chunk.values, place);
      return chunk;
    }
    if constexpr (std::is_same_v<Value, float>) {
      std::uint16_t halves[Chunk::count];
      load_elements<Chunk>(halves, place);
      ESTOC_UNROLL
      for (int i = 0; i < Chunk::count; ++i) chunk.values[i] = widen_half(halves[i], matrix_.type);
    }
    if constexpr (std::is_same_v<Value, double>) {
      const auto narrow = load<Accumulator<Chunk::columns>>(place);
      ESTOC_UNROLL
      for (int i = 0; i < Chunk::count; ++i) chunk.values[i] = narrow.values[i];
    }
    return chunk;
  }

  /// The first half of loading floats. No instruction here reads what is loaded, so the warp does not wait for it. A
  /// pair of 16-bit elements stays in the word of its first.
  template <class Chunk>
  ESTOC_DEVICE void fetch(std::uint32_t (&words)[Chunk::count], Place place) const {
    if (matrix_.type == DType::f32) return load_elements<Chunk>(words, place);
    for_each_run<Chunk, std::uint16_t>(
        place, [&]<int Count>(const Run<std::uint16_t, Count>* address, int first, bool inside) {
          using Word = std::conditional_t<Count == 2, std::uint32_t, std::uint16_t>;
          words[first] = inside ? *reinterpret_cast<const Word*>(address) : 0;
        });
  }

  /// The second half.
  template <class Chunk>
  [[nodiscard]] ESTOC_DEVICE Chunk widen(const std::uint32_t (&words)[Chunk::count]) const {
    Chunk chunk;
    const auto widen_pairs = [&](DType type) {
      ESTOC_UNROLL
      for (int i = 0; i < Chunk::count; i += 2) {
        chunk.values[i] = widen_half(words[i], type);
        chunk.values[i + 1] = widen_half(paired_ ? words[i] >> 16 : words[i + 1], type);
      }
    };
    if (matrix_.type == DType::f32) {
      ESTOC_UNROLL
      for (int i = 0; i < Chunk::count; ++i) chunk.values[i] = bit_cast<float>(words[i]);
    } else {
      matrix_.type == DType::f16 ? widen_pairs(DType::f16) : widen_pairs(DType::bf16);
    }
    return chunk;
  }

  template <class Chunk>
  ESTOC_DEVICE void store(const Chunk& chunk, Place place) const {
    using Value = typename Chunk::Value;
    if (size_of(matrix_.type) == sizeof(Value) || std::is_integral_v<Value>) {
      store_elements<Chunk>(chunk.values, place);
    } else if (matrix_.type == DType::f32) {
      if constexpr (std::is_same_v<Value, double>) store_as<float>(chunk, place);
    } else if constexpr (std::is_floating_point_v<Value>) {
      std::uint16_t halves[Chunk::count];
      ESTOC_UNROLL
      for (int i = 0; i < Chunk::count; ++i) {
        halves[i] = matrix_.type == DType::f16 ? f16(chunk.values[i]).bits : bf16(chunk.values[i]).bits;
      }
      store_elements<Chunk>(halves, place);
    }
  }

 private:
  template <class T, int Count>
  struct alignas(Count * sizeof(T)) Run {
    T elements[Count];
  };

  template <class T, class Chunk>
  ESTOC_DEVICE void store_as(const Chunk& chunk, Place place) const {
    T elements[Chunk::count];
    ESTOC_UNROLL
    for (int i = 0; i < Chunk::count; ++i) elements[i] = static_cast<T>(chunk.values[i]);
    store_elements<Chunk>(elements, place);
  }

  template <class Chunk, class T>
  ESTOC_DEVICE void load_elements(T (&values)[Chunk::count], Place place) const {
    for_each_run<Chunk, T>(place, [&]<int Count>(const Run<T, Count>* address, int first, bool inside) {
      const Run<T, Count> run = inside ? *address : Run<T, Count>{};
      ESTOC_UNROLL
      for (int i = 0; i < Count; ++i) values[first + i] = run.elements[i];
    });
  }

  template <class Chunk, class T>
  ESTOC_DEVICE void store_elements(const T (&values)[Chunk::count], Place place) const {
    for_each_run<Chunk, T>(place, [&]<int Count>(Run<T, Count>* address, int first, bool inside) {
      Run<T, Count> run;
      ESTOC_UNROLL
      for (int i = 0; i < Count; ++i) run.elements[i] = values[first + i];
      if (inside) *address = run;
    });
  }

  /// Calls `visit(address, index of its first value, whether it exists)` for this lane's pairs or single elements.
  template <class Chunk, class T, class Visit>
  ESTOC_DEVICE void for_each_run(Place place, Visit visit) const {
    const int row = place.corner.row + Chunk::row(lane_index(), 0);
    const int column = place.corner.column + Chunk::column(lane_index(), 0);
    T* const upper = static_cast<T*>(matrix_.data) + matrix_.offset(place.corner.batch, row, column);
    T* const rows[] = {upper, upper + 8 * matrix_.row_stride};
    // A row past the edge has no columns, so each element takes one comparison.
    const int columns_left[] = {row < place.row_end ? place.column_end - column : 0,
                                row + 8 < place.row_end ? place.column_end - column : 0};
    const auto in_runs_of = [&]<int Count>(Run<T, Count>* /*tag*/, std::int64_t column_stride) {
      ESTOC_UNROLL
      for (int i = 0; i < Chunk::count; i += Count) {
        const int half = Chunk::row(0, i) / 8;
        visit(reinterpret_cast<Run<T, Count>*>(rows[half] + Chunk::column(0, i) * column_stride), i,
              Chunk::column(0, i) < columns_left[half]);
      }
    };
    if (paired_) return in_runs_of(static_cast<Run<T, 2>*>(nullptr), 1);
    in_runs_of(static_cast<Run<T, 1>*>(nullptr), matrix_.column_stride);
  }

  const Matrix& matrix_;
  const bool& paired_;
};

}  // namespace estoc::detail
