// What 2:4 compression means for the 16 elements of a row that share a word of metadata. Both devices loop around this.
#pragma once

#include <cstdint>

#include <estoc/kernel/gemm/sparse_format.hpp>

#include "core/message.hpp"
#include "ops/prepack/problem.hpp"

namespace estoc::detail {

/// Elements move as their `Bits`.
template <class Bits>
class SparseRun {
 public:
  ESTOC_HOST_DEVICE SparseRun(const SparsifyProblem& problem, std::int64_t batch, std::int64_t row, std::int64_t run)
      : problem_(problem), batch_(batch), row_(row), run_(run) {}

  /// The row-major index of the first four that has more than two values; `no_offence` if none has.
  [[nodiscard]] ESTOC_HOST_DEVICE std::uint64_t offence() const {
    for (int first = 0; first < metadata_depth; first += 4) {
      int values = 0;
      for (int i = first; i < first + 4; ++i) values += magnitude(i) != 0 ? 1 : 0;
      if (values > 2)
        return static_cast<std::uint64_t>((batch_ * problem_.rows + row_) * problem_.columns + column(first));
    }
    return no_offence;
  }

  /// Prunes or expands it.
  ESTOC_HOST_DEVICE void write() const { problem_.work == SparsifyProblem::Work::expand ? expand() : prune(); }

  static constexpr std::uint64_t no_offence = ~std::uint64_t{0};

 private:
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t column(int i) const { return run_ * metadata_depth + i; }
  [[nodiscard]] ESTOC_HOST_DEVICE bool exists(int i) const { return column(i) < problem_.columns; }
  [[nodiscard]] ESTOC_HOST_DEVICE Bits& dense(int i) const {
    return problem_.dense.values.template at<Bits>(batch_, row_, column(i));
  }
  [[nodiscard]] ESTOC_HOST_DEVICE Bits* kept() const {
    return &problem_.sparse.values.template at<Bits>(batch_, row_, 0) + column(0) / 2;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE std::uint16_t& metadata() const {
    return problem_.sparse.metadata.template at<std::uint16_t>(batch_, row_, run_);
  }

  /// Floats order as their bits do, without the sign, and NaN comes above them all.
  [[nodiscard]] ESTOC_HOST_DEVICE int magnitude(int i) const {
    if (!exists(i)) return 0;
    if (problem_.dense.values.type != DType::s8) return dense(i) & (static_cast<Bits>(~Bits{0}) >> 1);
    return dense(i) < 128 ? dense(i) : 256 - dense(i);
  }

  ESTOC_HOST_DEVICE void prune() const {
    std::uint32_t word = 0;
    int slot = 0;
    for (int i = 0; i < metadata_depth; ++i) {
      int rivals = 0;
      for (int other = i / 4 * 4; other < i / 4 * 4 + 4; ++other) {
        rivals += magnitude(other) > magnitude(i) || (magnitude(other) == magnitude(i) && other < i) ? 1 : 0;
      }
      if (rivals >= 2) continue;
      word |= static_cast<std::uint32_t>(i % 4) << 2 * slot;
      kept()[slot++] = exists(i) ? dense(i) : Bits{0};
    }
    metadata() = static_cast<std::uint16_t>(word ^ metadata_flips);
    const Matrix& scales = problem_.sparse.tensor_scale;
    if (run_ == 0 && scales.present())
      scales.template at<float>(batch_, row_, 0) = problem_.dense.scale(batch_, row_, 0);
  }

  ESTOC_HOST_DEVICE void expand() const {
    const std::uint32_t word = metadata() ^ metadata_flips;
    for (int i = 0; i < metadata_depth && exists(i); ++i) {
      const int slot = i / 4 * 2;
      const auto holds = [&](int own) { return static_cast<int>(word >> 2 * own & 3) == i % 4; };
      dense(i) = holds(slot) ? kept()[slot] : holds(slot + 1) ? kept()[slot + 1] : Bits{0};
    }
  }

  const SparsifyProblem& problem_;
  std::int64_t batch_;
  std::int64_t row_;
  std::int64_t run_;
};

inline void require_no_offence(const SparsifyProblem& problem, std::uint64_t offence) {
  if (offence == SparseRun<std::uint8_t>::no_offence) return;
  const auto index = static_cast<std::int64_t>(offence);
  const std::int64_t line = index / problem.columns;
  const std::int64_t column = index % problem.columns;
  fail("sparsify: weight[", problem.batches > 1 ? message(line / problem.rows, ", ") : "", line % problem.rows, ", ",
       column, ":", min(column + 4, problem.columns),
       "] has more than two values that are not zero, but without prune it must be 2:4");
}

}  // namespace estoc::detail
