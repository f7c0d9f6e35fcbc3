// What prepacking writes: first each row's scales, and then each byte of the codes. Both devices loop around these.
#pragma once

#include <cmath>

#include <estoc/detail/scaled_element.hpp>
#include <estoc/kernel/gemm/code_format.hpp>

#include "ops/prepack/problem.hpp"

namespace estoc::detail {

/// What is added to a code and to its zero point, to make both unsigned.
ESTOC_HOST_DEVICE int code_offset(const PrepackProblem& problem) {
  return problem.from.values.type == problem.to.values.type ? 0 : 1 << (size_in_bits(problem.to.values.type) - 1);
}

ESTOC_HOST_DEVICE void spoil_row(const PrepackProblem& problem, std::int64_t batch, std::int64_t row) {
  problem.to.tensor_scale.at<float>(batch, row, 0) = __builtin_bit_cast(float, 0x7fffffff);
}

class RowPrepacker {
 public:
  ESTOC_HOST_DEVICE RowPrepacker(const PrepackProblem& problem, std::int64_t batch, std::int64_t row)
      : problem_(problem),
        from_(problem.from),
        to_(problem.to),
        batch_(batch),
        row_(row),
        block_row_(from_.rows.block_of(row)),
        groups_(from_.scattered == MatrixAxis::none ? from_.columns.count(problem.columns) : from_.scattered_blocks) {}

  ESTOC_HOST_DEVICE void run() const { to_.shuffled == MatrixAxis::none ? copy() : normalize(); }

 private:
  [[nodiscard]] ESTOC_HOST_DEVICE float scale(std::int64_t group) const {
    return from_.block_scale(batch_, block_row_, group);
  }
  /// A row's zero point, as the result holds it.
  [[nodiscard]] ESTOC_HOST_DEVICE int zero(std::int64_t row, std::int64_t group) const {
    const std::int64_t offset = from_.zeros.offset(batch_, from_.rows.block_of(row), group);
    return static_cast<int>(load_number<float>(from_.zeros, offset)) + code_offset(problem_);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE float tensor_scale() const {
    return from_.tensor_scale.present() ? from_.tensor_scale.at<float>(batch_, row_, 0) : 1;
  }

  ESTOC_HOST_DEVICE void store_scale(std::int64_t row, std::int64_t group, float value) const {
    if (to_.scales.type == DType::e8m0) {
      to_.scales.at<e8m0>(batch_, row, group) = e8m0(value);
    } else {
      store(to_.scales, batch_, row, group, value);
    }
  }

  /// Two of four bits share a byte. The first writes it whole, since the second may be in another thread's row.
  ESTOC_HOST_DEVICE void store_zero(std::int64_t row, std::int64_t group, int value) const {
    auto* const bytes = static_cast<std::uint8_t*>(to_.zeros.data);
    const std::int64_t offset = to_.zeros.offset(batch_, row, group);
    if (!is_sub_byte(to_.zeros.type)) {
      bytes[offset] = static_cast<std::uint8_t>(value);
    } else if (offset % 2 == 0) {
      const bool down = to_.shuffled != MatrixAxis::none;
      const std::int64_t next_row = down ? row_ + 1 : row_;
      const std::int64_t next_group = down ? group : group + 1;
      const int next = next_row < problem_.rows && next_group < groups_ ? zero(next_row, next_group) : 0;
      bytes[offset / 2] = static_cast<std::uint8_t>((value & 15) | (next & 15) << 4);
    }
  }

  ESTOC_HOST_DEVICE void copy() const {
    if (to_.tensor_scale.present() && (row_ == 0 || to_.tensor_scale.row_stride != 0)) {
      to_.tensor_scale.at<float>(batch_, row_, 0) = tensor_scale();
    }
    if (row_ > 0 && from_.rows.block_of(row_ - 1) == block_row_) return;
    for (std::int64_t group = 0; group < groups_; ++group) {
      store_scale(block_row_, group, scale(group));
      if (to_.zeros.present()) store_zero(block_row_, group, zero(row_, group));
    }
  }

  ESTOC_HOST_DEVICE void normalize() const {
    float largest = 0;
    bool usable = true;
    for (std::int64_t group = 0; group < groups_; ++group) {
      largest = fmaxf(largest, fabsf(scale(group)));
      usable = usable && std::isfinite(scale(group));
    }
    // A power of two changes no scale's digits. A row's only scale moves whole, so that it is never rounded.
    const bool moves_whole = groups_ == 1 && to_.scales.type != DType::e4m3;
    int exponent = 0;
    if (usable && to_.scales.type != DType::e4m3) {
      frexpf(largest, &exponent);
      exponent -= scale_ceiling_exponent(to_.values.type);
    }
    const int most_zero = is_sub_byte(to_.values.type) ? 127 : 255;
    for (std::int64_t group = 0; group < groups_; ++group) {
      store_scale(row_, group, moves_whole || !usable ? 1 : ldexpf(scale(group), -exponent));
      if (!to_.zeros.present()) continue;
      const int shifted = zero(row_, group);
      usable = usable && shifted >= 0 && shifted <= most_zero;
      store_zero(row_, group, shifted & most_zero);
    }
    to_.tensor_scale.at<float>(batch_, row_, 0) =
        moves_whole ? tensor_scale() * scale(0) : ldexpf(tensor_scale(), exponent);
    if (!usable) spoil_row(problem_, batch_, row_);
  }

  const PrepackProblem& problem_;
  const ScaledMatrix& from_;
  const ScaledMatrix& to_;
  std::int64_t batch_;
  std::int64_t row_;
  std::int64_t block_row_;
  std::int64_t groups_;
};

/// One run of 16 bytes of a row, inside which codes are shuffled. Those past the row's end are zero bits.
/// For a sorted result, its `group_index` must meanwhile hold `SortedGroups::order`.
ESTOC_HOST_DEVICE void prepack_run(const PrepackProblem& problem, std::int64_t batch, std::int64_t row,
                                   std::int64_t run) {
  const ScaledMatrix& from = problem.from;
  const ScaledMatrix& to = problem.to;
  const int bits = size_in_bits(to.values.type);
  const int count = 128 / bits;
  const std::int64_t first = run * count;
  const bool shuffles = to.shuffled != MatrixAxis::none;
  const auto* const source = static_cast<const std::uint8_t*>(from.values.data);
  std::uint32_t words[4] = {};
  for (int i = 0; i < count && first + i < problem.columns; ++i) {
    const std::int64_t k = to.sorted ? to.group_index.at<std::int32_t>(batch, 0, first + i) : first + i;
    const std::int64_t offset = from.values.offset(batch, row, k);
    std::uint32_t code = bits == 4 ? load_packed<u4>(source, offset).bits : source[offset];
    if (to.for_fp8) code = folded(static_cast<int>(load_packed<s4>(source, offset)));
    // The kernel widens e4m3 by moving its bits, which would make a number of its NaN.
    if (shuffles && to.values.type == DType::e4m3 && (code & 0x7f) == 0x7f) spoil_row(problem, batch, row);
    const int place = bits * static_cast<int>(shuffles ? shuffled_index(i, bits, to.for_fp8) : i);
    words[place / 32] |= (code ^ static_cast<std::uint32_t>(code_offset(problem))) << place % 32;
    if (row == 0 && to.group_index.present() && !to.sorted) {
      to.group_index.at<std::int32_t>(batch, 0, first + i) =
          static_cast<std::int32_t>(block_index(from, batch, 0, first + i).column);
    }
  }
  auto* const target = static_cast<std::uint8_t*>(to.values.data) + to.values.offset(batch, row, 0) * bits / 8;
  __builtin_memcpy(target + 16 * run, words, sizeof(words));
}

}  // namespace estoc::detail
