// The quantisers' unit of work: eight neighbours in a row, moved as one vector.
#pragma once

#include <estoc/kernel/common/fragment_io.hpp>
#include <estoc/kernel/common/group_tiles.hpp>
#include <estoc/tile/grid.hpp>

#include "cuda/limited_grid.hpp"
#include "cuda/pdl.hpp"
#include "ops/quantize/problem.hpp"

namespace estoc::detail {

inline constexpr int vector_width = 8;
inline constexpr int patch_threads = 256;
/// The widest run of a row that neighbouring threads hold between them.
inline constexpr int widest_cell = 128;

/// A thread's patch is some lines of one vector each. They lie one below another or, if `spread`, along a row and
/// between those of the neighbouring threads. If `ragged`, a line is loaded an element at a time, and may be cut short.
template <int Lines, bool Spread = false, bool Ragged = false>
struct PatchShape {
  static constexpr bool ragged = Ragged;
  static constexpr int lines = Lines;
  static constexpr bool spread = Spread;
  static constexpr int rows = Spread ? 1 : lines;
  static constexpr int lanes = widest_cell / vector_width / (lines / rows);  // Across the widest cell.
  static constexpr int line_columns = Spread ? lanes * vector_width : 0;     // From one line to the next.
  /// Of the block's tile.
  static constexpr int height = 16 * rows;
  static constexpr int width = patch_threads / 16 / lanes * widest_cell;

  ESTOC_DEVICE static std::int64_t line_stride(const Matrix& matrix) {
    return Spread ? line_columns * matrix.column_stride : matrix.row_stride;
  }
};

template <class T>
struct alignas(estoc::min(vector_width * sizeof(T), 16U)) RowVector {
  T elements[vector_width];

  ESTOC_DEVICE static RowVector& at(const Matrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
    return reinterpret_cast<RowVector&>(matrix.at<T>(batch, row, column));
  }

  ESTOC_DEVICE static RowVector load(const T* first) { return *reinterpret_cast<const RowVector*>(first); }

  /// Or else zeros. The choice is between whole words: one between halves would wait for each load before the next.
  ESTOC_DEVICE static RowVector load_if(bool exists, const T* first) {
    using Words = std::conditional_t<sizeof(T) == 2, uint4, RowVector>;
    return bit_cast<RowVector>(exists ? *reinterpret_cast<const Words*>(first) : Words{});
  }

  /// Of f32, or of the bits of either 16-bit type.
  [[nodiscard]] ESTOC_DEVICE float value(int i, DType type) const {
    if constexpr (std::is_same_v<T, float>) {
      return elements[i];
    } else {
      return widen_half(elements[i], type);
    }
  }
};

/// Whether every eighth column of a matrix starts a vector.
inline bool moves_in_vectors(const Matrix& matrix) {
  const int bytes = min(vector_width * size_of(matrix.type), 16);
  return matrix.column_stride == 1 && (matrix.row_stride | matrix.batch_stride) * size_of(matrix.type) % bytes == 0 &&
         reinterpret_cast<std::uintptr_t>(matrix.data) % static_cast<std::uintptr_t>(bytes) == 0;
}

/// To f32, f16 or bf16.
ESTOC_DEVICE void store_vector(const float (&values)[vector_width], const Matrix& out, std::int64_t batch,
                               std::int64_t row, std::int64_t column) {
  const auto store_as = [&]<class T>(T) {
    RowVector<T> rounded;
    ESTOC_UNROLL
    for (int i = 0; i < vector_width; ++i) rounded.elements[i] = static_cast<T>(values[i]);
    RowVector<T>::at(out, batch, row, column) = rounded;
  };
  out.type == DType::f32 ? store_as(float{}) : out.type == DType::f16 ? store_as(f16{}) : store_as(bf16{});
}

struct Patch {
  std::int64_t batch;
  std::int64_t row;
  std::int64_t column;
  int lines;  // That exist and are in a group.
  int columns;
};

/// Calls `visit(patch)` for this thread's patch of each of its block's tiles.
template <class Shape, class Visit>
ESTOC_DEVICE void for_each_patch(const Extent& extent, const Grouping& grouping, Visit visit) {
  arch::allow_next_kernel();
  arch::wait_for_previous_kernel();
  for_each_block(
      blocks_covering(extent, {Shape::width, Shape::height}), [&](std::int64_t x, std::int64_t y, std::int64_t batch) {
        const std::int64_t top = y * Shape::height;
        const std::int64_t end =
            grouping.present()
                ? end_of_real_rows(grouping, static_cast<int>(batch), static_cast<int>(top), static_cast<int>(extent.y))
                : extent.y;
        if (top >= end) return;
        const std::int64_t row = top + threadIdx.x / Shape::lanes % 16 * Shape::rows;
        const std::int64_t column = x * Shape::width + threadIdx.x / Shape::lanes / 16 * widest_cell +
                                    threadIdx.x % Shape::lanes * vector_width;
        const std::int64_t lines =
            Shape::spread ? ceil_div(estoc::max(extent.x - column, 0), Shape::lanes * vector_width) : end - row;
        visit(Patch{batch, row, column,
                    column < extent.x && row < end ? static_cast<int>(estoc::min(lines, Shape::lines)) : 0,
                    Shape::ragged ? static_cast<int>(estoc::min(extent.x - column, vector_width)) : vector_width});
      });
}

template <class Shape>
Launch launch_over_patches(const Extent& extent, Device device, int max_sms, Stream stream) {
  return {.grid = limited_grid(extent, {Shape::width, Shape::height}, max_sms),
          .block = {patch_threads},
          .stream = static_cast<cudaStream_t>(stream),
          .dependent = supports_pdl(device)};
}

/// The values to quantise in a patch, with zeros where it has no lines. All its loads are issued before any is used.
template <class Word, class Shape>
ESTOC_DEVICE void load_patch(float (&values)[Shape::lines][vector_width], const QuantizeProblem& problem,
                             const Patch& patch) {
  constexpr int lines = Shape::lines;
  const auto load_from = [&](RowVector<Word>(&words)[lines], std::int64_t column) {
    const std::int64_t step = Shape::ragged ? problem.x.column_stride : 1;
    const Word* const first =
        static_cast<const Word*>(problem.x.data) + problem.x.offset(patch.batch, patch.row, 0) + column * step;
    ESTOC_UNROLL
    for (int line = 0; line < lines; ++line) {
      const Word* const start = first + line * (Shape::spread ? Shape::line_columns : problem.x.row_stride);
      if constexpr (Shape::ragged) {
        ESTOC_UNROLL
        for (int i = 0; i < vector_width; ++i)
          words[line].elements[i] = line < patch.lines && i < patch.columns ? start[i * step] : Word{};
      } else if constexpr (Shape::rows > 1) {
        words[line] = RowVector<Word>::load_if(line < patch.lines, start);
      } else {
        // Here `load_if` gains nothing, and makes SwiGLU 8% slower.
        words[line] = line < patch.lines ? RowVector<Word>::load(start) : RowVector<Word>{};
      }
    }
  };
  const auto fill = [&](auto value_at) {
    ESTOC_UNROLL
    for (int i = 0; i < lines * vector_width; ++i)
      values[i / vector_width][i % vector_width] = value_at(i / vector_width, i % vector_width);
  };
  const auto fill_from = [&](DType type) {
    RowVector<Word> gates[lines];
    load_from(gates, patch.column);
    if ((Shape::rows == 1 || Shape::ragged) && problem.gated) {
      RowVector<Word> ups[lines];
      load_from(ups, problem.columns + patch.column);
      fill([&](int line, int i) {
        return activate(Activation::silu, gates[line].value(i, type)) * ups[line].value(i, type);
      });
    } else {
      fill([&](int line, int i) { return gates[line].value(i, type); });
    }
  };
  sizeof(Word) == 2 && problem.x.type == DType::f16 ? fill_from(DType::f16) : fill_from(DType::bf16);
}

}  // namespace estoc::detail
