// An expert layer and two of its steps, once they have passed their checks. An axis of extent 1 has stride 0 here.
#pragma once

#include <estoc/detail/scaled_element.hpp>
#include <estoc/moe.hpp>

#include "core/problem.hpp"

namespace estoc::detail {

/// Each token's k choices. Slot `token * k + j` is a token's j-th.
struct Slots {
  Matrix ids;  // tokens x k
  std::int64_t tokens = 0;
  std::int64_t k = 0;
  std::int64_t experts = 0;
  std::int64_t first_expert = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t count() const { return tokens * k; }

  /// From 0, or -1 if the id names none of these experts.
  [[nodiscard]] ESTOC_HOST_DEVICE int expert_of(std::int64_t token, std::int64_t j) const {
    const auto expert =
        static_cast<std::uint64_t>(load_index(ids, 0, token, j)) - static_cast<std::uint64_t>(first_expert);
    return expert < static_cast<std::uint64_t>(experts) ? static_cast<int>(expert) : -1;
  }
};

struct SortProblem {
  Device device;
  Slots slots;
  Matrix ends;       // 1 x experts
  Matrix tokens;     // 1 x slots
  Matrix positions;  // tokens x k
  CallLimits limits;

  void write_key(PlanKey& key) const { key.add(slots.count(), slots.experts); }

  static constexpr Operation operation{"sort_by_expert", "a sort by expert"};
  [[nodiscard]] static std::optional<TuningLine> tuning_line() { return std::nullopt; }

  [[nodiscard]] bool empty() const { return slots.count() == 0 && slots.experts == 0; }
  [[nodiscard]] double bytes() const { return static_cast<double>(slots.count()) * (size_of(slots.ids.type) + 8); }
};

struct CombineProblem {
  Device device;
  std::int64_t tokens = 0;
  std::int64_t k = 0;
  std::int64_t columns = 0;
  std::int64_t row_count = 0;
  Matrix rows;       // row_count x columns
  Matrix positions;  // tokens x k
  Matrix weights;    // Likewise, if present.
  Matrix y;          // tokens x columns
  CallLimits limits;

  void write_key(PlanKey& key) const { key.add(tokens, k, columns, rows, y); }

  static constexpr Operation operation{"combine", "a weighted sum of rows"};
  [[nodiscard]] static std::optional<TuningLine> tuning_line() { return std::nullopt; }

  [[nodiscard]] bool empty() const { return tokens == 0 || columns == 0; }
  [[nodiscard]] double bytes() const {
    return static_cast<double>(tokens * columns) * static_cast<double>(k * size_of(rows.type) + size_of(y.type));
  }

  /// -1 if the position names none.
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t row_of(std::int64_t token, std::int64_t j) const {
    const std::int64_t row = load_index(positions, 0, token, j);
    return row >= 0 && row < row_count ? row : -1;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE float weight_of(std::int64_t token, std::int64_t j) const {
    return weights.present() ? load_scale(weights.data, weights.type, weights.offset(0, token, j)) : 1.0F;
  }
};

/// One of a layer's two products, as the B and the bias of a GEMM.
struct ExpertProduct {
  ScaledMatrix weight;  // experts x K x N
  Matrix bias;
  bool quantizes_input = false;
};

struct MoeProblem {
  Device device;
  Slots slots;
  std::int64_t width = 0;  // H
  std::int64_t inner = 0;  // I
  Matrix x;
  ExpertProduct gate_up;
  ExpertProduct down;
  Matrix weights;
  Matrix y;
  Activation activation = Activation::swiglu;
  bool interleaved = false;
  CallLimits limits;

  void write_key(PlanKey& key) const {
    key.add(slots.tokens, slots.k, slots.experts, width, inner, x, y, activation, interleaved);
    for (const ExpertProduct* product : {&gate_up, &down})
      key.add(product->weight, product->bias, product->quantizes_input);
  }

  static constexpr Operation operation{"moe", "an expert layer"};
  /// The best kernels depend on the ids, which no line can hold.
  [[nodiscard]] static std::optional<TuningLine> tuning_line() { return std::nullopt; }

  [[nodiscard]] bool empty() const { return slots.tokens == 0 || width == 0; }
};

}  // namespace estoc::detail
