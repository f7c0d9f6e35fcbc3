// Finishing and storing results through a `ConvOutput`.
#pragma once

#include <estoc/kernel/common/chunks.hpp>
#include <estoc/kernel/common/element_epilogue.hpp>
#include <estoc/kernel/gemm/strided/epilogue.hpp>
#include <estoc/tile/reduction.hpp>

#include "ops/conv/cuda/output.hpp"

namespace estoc::detail {

/// Applies alpha, the bias, C and the activation to neighbouring columns, in the order that a GEMM does.
template <class Value, int Width>
ESTOC_DEVICE void finish_run(const ConvOutput& output, Value (&values)[Width], OutputRow row, int column) {
  const auto load = [&](Value(&terms)[Width], const void* data, DType type, std::int64_t first, std::int64_t step) {
    with_stored_type<Value>(type, [&]<class Stored>(Stored) {
      ESTOC_UNROLL
      for (int i = 0; i < Width; ++i) {
        terms[i] = static_cast<Value>(static_cast<const Stored*>(data)[first + (column + i) * step]);
      }
    });
  };
  Value terms[Width];
  ESTOC_UNROLL
  for (Value& term : terms) term = -Value{0};  // Which leaves the sign of a zero as it is.
  if (output.bias.present()) load(terms, output.bias.data, output.bias.type, 0, output.bias.column_stride);
  ESTOC_UNROLL
  for (int i = 0; i < Width; ++i) values[i] = multiply_add(static_cast<Value>(output.alpha), values[i], terms[i]);
  if (output.c.data != nullptr) {
    load(terms, output.c.data, output.type, row.c, output.c.column);
    ESTOC_UNROLL
    for (int i = 0; i < Width; ++i) values[i] = multiply_add(static_cast<Value>(output.beta), terms[i], values[i]);
  }
  constexpr int ungated = static_cast<int>(std::is_integral_v<Value> ? Activation::relu : Activation::silu) + 1;
  with_constant<ungated>(static_cast<int>(output.activation), [&]<class Which>(Which) {
    constexpr auto function = static_cast<Activation>(Which::value);
    ESTOC_UNROLL
    for (Value& value : values) {
      if constexpr (std::is_integral_v<Value>) {
        if (function == Activation::relu) value = estoc::max(value, 0);
      } else {
        value = activate(function, value);
      }
    }
  });
}

/// `Width` is at most `output.run`.
template <class Value, int Width>
ESTOC_DEVICE void write_run(const ConvOutput& output, const Value (&values)[Width], OutputRow row, int column) {
  with_stored_type<Value>(output.type, [&]<class Stored>(Stored) {
    AlignedRun<Stored, Width> run;
    ESTOC_UNROLL
    for (int i = 0; i < Width; ++i) run.elements[i] = static_cast<Stored>(values[i]);
    *reinterpret_cast<AlignedRun<Stored, Width>*>(static_cast<Stored*>(output.d.data) + row.d +
                                                  column * output.d.column) = run;
  });
}

template <class Value, int Width>
ESTOC_DEVICE void store_run(const ConvOutput& output, Value (&values)[Width], OutputRow row, int column) {
  if (!output.plain) finish_run(output, values, row, column);
  write_run(output, values, row, column);
}

/// The output's columns for a patch at `place` in the matrix of one group, which has `place.column_end` of them.
struct GroupColumns {
  Place place;
  int group;

  ESTOC_DEVICE int operator()(int column) const {
    column += place.corner.column;
    return column < place.column_end ? group * place.column_end + column : -1;
  }
};

/// Sixteen rows of the output that a warp stores straight from its accumulators, in vectors of 16 bytes.
class VectorRows {
 public:
  static constexpr int columns = 4 * ConvOutput::widest_run;

  [[nodiscard]] ESTOC_DEVICE static bool serve(const ConvOutput& output) {
    return output.plain && output.run == ConvOutput::widest_run && size_of(output.type) == 2;
  }

  /// Each lane gives the row `lane % 16`, and whether that exists.
  ESTOC_DEVICE VectorRows(const ConvOutput& output, OutputRow own_row, bool exists)
      : in_f16_(output.type == DType::f16) {
    auto* const own = exists ? static_cast<std::uint16_t*>(output.d.data) + own_row.d : nullptr;
    ESTOC_UNROLL
    for (int half = 0; half < 2; ++half) {
      rows_[half] = shuffle_words(own, [&](auto word) { return __shfl_sync(~0U, word, lane_index() / 4 + 8 * half); });
    }
  }

  /// The first of the accumulator's columns that this lane stores.
  [[nodiscard]] ESTOC_DEVICE static int own_column() { return lane_index() % 4 * ConvOutput::widest_run; }

  /// `target` is the output's column for `own_column`, or negative if there is none. The whole warp calls it.
  ESTOC_DEVICE void store(const Accumulator<columns>& acc, int target) const {
    ESTOC_UNROLL
    for (int half = 0; half < 2; ++half) {
      std::uint32_t pairs[4];
      ESTOC_UNROLL
      for (int i = 0; i < 4; ++i) {
        const float* const two = &acc.values[acc.value_at(half, 2 * i)];
        pairs[i] = in_f16_ ? pack_pair<f16>(two[0], two[1]) : pack_pair<bf16>(two[0], two[1]);
      }
      // The quad transposes its pairs, one bit of their index at a time.
      ESTOC_UNROLL
      for (int step = 0; step < 4; ++step) {
        const int bit = 1 + step / 2, low = step % 2 * (3 - bit);
        const bool upper = (lane_index() & bit) != 0;
        const std::uint32_t taken = __shfl_xor_sync(~0U, upper ? pairs[low] : pairs[low + bit], bit);
        pairs[low] = upper ? taken : pairs[low];
        pairs[low + bit] = upper ? pairs[low + bit] : taken;
      }
      if (rows_[half] == nullptr || target < 0) continue;
      *reinterpret_cast<uint4*>(rows_[half] + target) = {pairs[0], pairs[1], pairs[2], pairs[3]};
    }
  }

 private:
  bool in_f16_;
  std::uint16_t* rows_[2];
};

/// Sixteen rows of a warp's accumulators, on their way through shared memory to lanes that store neighbouring elements.
template <class Value, int Rows, int Columns>
struct ScatteredPatch : OutputPatch<Value, Rows, Columns> {
  static_assert(Rows == 16);

  /// The whole warp calls this, once it has filled the patch. Each lane gives the row `lane % 16`, and whether that
  /// exists. `column_of(column of the patch)` is the output's column, or negative if there is none, as for any from
  /// `used` on.
  template <class ColumnOf>
  ESTOC_DEVICE void scatter(const ConvOutput& output, OutputRow own_row, bool exists, ColumnOf column_of,
                            int used = Columns) {
    const std::uint32_t existing = __ballot_sync(~0U, exists);
    const auto in_runs_of = [&]<int Width>(std::integral_constant<int, Width>, bool down) {
      constexpr int across = Columns / Width;
      ESTOC_NO_UNROLL
      for (int index = lane_index(); index < Rows * (down ? round_up(used, 2) : across); index += warp_threads) {
        const int row = down ? index % Rows : index / across;
        const int column = down ? index / Rows : index % across * Width;
        const OutputRow place{__shfl_sync(~0U, own_row.d, row),
                              output.c.data == nullptr ? 0 : __shfl_sync(~0U, own_row.c, row)};
        auto run = reinterpret_cast<const AlignedRun<Value, Width>&>(this->values[row][column]);
        const int target = column_of(column);
        if ((existing >> row & 1) != 0 && target >= 0) store_run(output, run.elements, place, target);
      }
    };
    __syncwarp();
    output.run == ConvOutput::widest_run
        ? in_runs_of(std::integral_constant<int, ConvOutput::widest_run>(), false)
        : in_runs_of(std::integral_constant<int, 1>(), output.down || 2 * used <= Columns);
    __syncwarp();
  }

  ESTOC_DEVICE void fill(const Accumulator<Columns, Value>& acc) {
    ESTOC_UNROLL
    for (int i = 0; i < Columns / 2; ++i) {
      this->values[acc.row(lane_index(), i)][acc.column(lane_index(), i)] = acc.values[i];
    }
  }
};

}  // namespace estoc::detail
