// Quantising one block, to any codes and scales. Both references are loops around this.
#pragma once

#include <estoc/detail/scaled_element.hpp>

#include "ops/quantize/reference/definition.hpp"

namespace estoc::detail {

/// How far a block reaches on each side of 0. Both are NaN if it holds one.
struct Reach {
  float above = 0;
  float below = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE Reach with(const Reach& other) const {
    return {larger_magnitude(above, other.above), larger_magnitude(below, other.below)};
  }
  [[nodiscard]] ESTOC_HOST_DEVICE float amax() const { return larger_magnitude(above, below); }
};

/// The finite values of a type of codes.
struct CodeRange {
  float lowest;
  float highest;

  ESTOC_HOST_DEVICE static CodeRange of(DType type) {
    switch (type) {
      case DType::u4: return {0, 15};
      case DType::s4: return {-8, 7};
      case DType::u8: return {0, 255};
      case DType::s8: return {-128, 127};
      case DType::e2m1: return {-6, 6};
      case DType::e4m3: return {-448, 448};
      default: return {-57344, 57344};
    }
  }

  /// NaN becomes the lowest.
  [[nodiscard]] ESTOC_HOST_DEVICE float clamped(float value) const { return fminf(fmaxf(value, lowest), highest); }
};

/// The scale and the zero point of one block, and the codes that follow from them.
class BlockEncoder {
 public:
  ESTOC_HOST_DEVICE BlockEncoder(const QuantizeProblem& problem, std::int64_t batch, const Reach& reach)
      : problem_(problem), out_(problem.out), batch_(batch), range_(CodeRange::of(out_.values.type)) {
    const float tensor_scale = out_.tensor_scale.present() ? out_.tensor_scale.at<float>(batch, 0, 0) : 1;
    const bool shifted = out_.zeros.present();
    const float span = shifted ? reach.above + reach.below : reach.amax();
    const float steps = shifted ? range_.highest - range_.lowest : range_.highest;
    scale_ = as_stored(settled_scale(problem, larger_magnitude(span, problem.eps) / steps / tensor_scale));
    divisor_ = scale_ * tensor_scale;
    if (shifted) zero_ = range_.clamped(rintf(ratio_of(problem, reach.below, divisor_)) + range_.lowest);
  }

  ESTOC_HOST_DEVICE void store_scale_and_zero(std::int64_t row, std::int64_t column) const {
    if (is_floating(out_.scales.type)) {
      store(out_.scales, batch_, row, column, scale_);
    } else {
      store_scale(out_.scales, batch_, row, column, scale_);
    }
    if (out_.zeros.present()) out_.zeros.at<std::uint8_t>(batch_, row, column) = low_byte(zero_);
  }

  /// A byte of two codes is written by the call for the first, so that no two threads share it.
  ESTOC_HOST_DEVICE void store_code(std::int64_t row, std::int64_t column) const {
    const Matrix& codes = out_.values;
    const std::int64_t offset = codes.offset(batch_, row, column);
    if (!is_sub_byte(codes.type)) {
      static_cast<std::uint8_t*>(codes.data)[offset] = code_at(row, column);
      return;
    }
    if (offset % 2 != 0) return;
    std::uint8_t& byte = static_cast<std::uint8_t*>(codes.data)[offset / 2];
    const bool down = codes.row_stride == 1;
    const bool has_second = down ? row + 1 < problem_.rows : codes.column_stride == 1 && column + 1 < problem_.columns;
    const int second = has_second ? code_at(down ? row + 1 : row, down ? column : column + 1) : byte >> 4;
    byte = static_cast<std::uint8_t>((code_at(row, column) & 15) | second << 4);
  }

 private:
  ESTOC_HOST_DEVICE static std::uint8_t low_byte(float whole) {
    return static_cast<std::uint8_t>(static_cast<int>(whole));
  }

  /// Codes are made with the scale that a reader will see. One that would round to 0 becomes the least there is.
  [[nodiscard]] ESTOC_HOST_DEVICE float as_stored(float scale) const {
    const auto rounded = [&]<class T>(T least) {
      return larger_magnitude(static_cast<float>(T(scale)), static_cast<float>(least));
    };
    if (std::isnan(scale)) return scale;
    switch (out_.scales.type) {
      case DType::f16: return rounded(Limits<f16>::denorm_min());
      case DType::bf16: return rounded(Limits<bf16>::denorm_min());
      // e4m3 has no infinity, and a scale that saturated far below its block would clip it unseen.
      case DType::e4m3: return scale > 464 ? canonical_nan() : rounded(Limits<e4m3>::denorm_min());
      default: return scale;
    }
  }

  [[nodiscard]] ESTOC_HOST_DEVICE std::uint8_t code_at(std::int64_t row, std::int64_t column) const {
    const float value = value_to_quantize(problem_, batch_, row, column);
    if (out_.values.type == DType::e4m3) return quantize_element<e4m3>(problem_, value, divisor_).bits;
    if (out_.values.type == DType::e5m2) return quantize_element<e5m2>(problem_, value, divisor_).bits;
    // These types have no NaN, but such a block's scale is not finite either, so it stands for NaN all the same.
    const float ratio = ratio_of(problem_, value, divisor_);
    const float number = std::isnan(ratio) ? 0 : ratio;
    return out_.values.type == DType::e2m1 ? e2m1(number).bits : low_byte(range_.clamped(rintf(number) + zero_));
  }

  const QuantizeProblem& problem_;
  const ScaledMatrix& out_;
  std::int64_t batch_;
  CodeRange range_;
  float scale_;
  float divisor_;
  float zero_ = 0;
};

/// An output with a tensor scale needs that before any block, so it is measured first, as one block for each matrix.
enum class QuantizeStep : std::uint8_t { tensor_scale, blocks };

/// Calls `run(problem, step)` for each step, in order.
template <class Run>
void for_each_step(const QuantizeProblem& problem, Run run) {
  if (problem.out.tensor_scale.present()) {
    QuantizeProblem whole = problem;
    whole.out.rows = {.block = problem.rows};
    whole.out.columns = {.block = problem.columns};
    run(whole, QuantizeStep::tensor_scale);
  }
  run(problem, QuantizeStep::blocks);
}

/// One thread's place among those that share a block.
struct BlockShare {
  std::int64_t row = 0;
  std::int64_t rows = 1;
  std::int64_t column = 0;
  std::int64_t columns = 1;
};

/// `combine(reach)` joins the reaches of all the block's threads.
template <class Combine>
ESTOC_HOST_DEVICE void quantize_block(const QuantizeProblem& problem, QuantizeStep step, std::int64_t batch,
                                      const BlockIndex& block, const BlockShare& share, Combine combine) {
  const ScaledMatrix& out = problem.out;
  const BlockRange rows(out.rows, block.row, problem.rows);
  const BlockRange columns(out.columns, block.column, problem.columns);
  if (is_padding(problem.grouping, batch, rows.begin)) return;
  const auto for_each_element = [&](auto visit) {
    for (std::int64_t i = rows.begin + share.row; i < rows.end; i += share.rows) {
      for (std::int64_t j = columns.begin + share.column; j < columns.end; j += share.columns) visit(i, j);
    }
  };
  if (!out.scales.present()) {
    return for_each_element([&](std::int64_t i, std::int64_t j) {
      store(out.values, batch, i, j, value_to_quantize(problem, batch, i, j));
    });
  }
  Reach own;
  for_each_element([&](std::int64_t i, std::int64_t j) {
    const float value = value_to_quantize(problem, batch, i, j);
    own = own.with({value, -value});
  });
  const Reach reach = combine(own);
  const bool leads = share.row == 0 && share.column == 0;
  if (step == QuantizeStep::tensor_scale) {
    const float steps = CodeRange::of(out.values.type).highest * CodeRange::of(out.scales.type).highest;
    const float scale = settled_scale(problem, larger_magnitude(reach.amax(), problem.eps) / steps);
    if (leads) out.tensor_scale.at<float>(batch, 0, 0) = scale;
    return;
  }
  const BlockEncoder encoder(problem, batch, reach);
  if (leads) encoder.store_scale_and_zero(block.row, block.column);
  for_each_element([&](std::int64_t i, std::int64_t j) { encoder.store_code(i, j); });
}

}  // namespace estoc::detail
