// Calls of `prepack` and `sparsify` that have passed their checks. An axis of extent 1 has stride 0 here.
#pragma once

#include <estoc/numeric/arithmetic.hpp>

#include "core/problem.hpp"

namespace estoc::detail {

struct PrepackProblem {
  Device device;
  std::int64_t batches = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  ScaledMatrix from;
  ScaledMatrix to;  // As layout.hpp describes it.
  CallLimits limits;

  void write_key(PlanKey& key) const { key.add(batches, rows, columns, from, to); }

  static constexpr Operation operation{"prepack", "a prepacker"};
  [[nodiscard]] static std::optional<TuningLine> tuning_line() { return std::nullopt; }

  [[nodiscard]] bool empty() const { return batches == 0 || rows == 0 || columns == 0; }

  /// Of each row of the codes, with the padding that TMA needs.
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t row_bytes() const {
    return round_up(ceil_div(columns * size_in_bits(from.values.type), 8), 16);
  }
  [[nodiscard]] double bytes() const { return 2 * static_cast<double>(batches * rows * row_bytes()); }
};

struct SparsifyProblem {
  /// To `compress` is to refuse a weight that is not 2:4, and then to prune it. A GEMM may `expand` the result again.
  enum class Work : std::uint8_t { compress, prune, expand };

  Device device;
  std::int64_t batches = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Work work = Work::compress;
  ScaledMatrix dense;
  ScaledMatrix sparse;
  CallLimits limits;

  void write_key(PlanKey& key) const { key.add(batches, rows, columns, work, dense, sparse); }

  static constexpr Operation operation{"sparsify", "a sparsifier"};
  [[nodiscard]] static std::optional<TuningLine> tuning_line() { return std::nullopt; }

  [[nodiscard]] bool empty() const { return batches == 0 || rows == 0 || columns == 0; }
  [[nodiscard]] double bytes() const {
    return 1.5 * static_cast<double>(batches * rows * columns) * size_of(dense.values.type);
  }
};

}  // namespace estoc::detail
