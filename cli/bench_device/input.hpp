#pragma once

#include <array>
#include <optional>

#include <estoc/prepack.hpp>
#include <estoc/view.hpp>

namespace estoc::cli {

using Block = std::array<std::int64_t, 2>;

/// A matrix that may have scales.
struct Input {
  View data;
  std::optional<Scaled> scaled{};
  std::optional<Prepacked> packed{};  // The same values, which calls then read instead. A slice has none.

  [[nodiscard]] Operand operand() const {
    if (packed) return *packed;
    return scaled ? Operand(*scaled) : Operand(data);
  }

  [[nodiscard]] Input transposed() const {
    return {data.transposed(), scaled ? std::optional(scaled->transposed()) : std::nullopt,
            packed ? std::optional(packed->transposed()) : std::nullopt};
  }

  [[nodiscard]] Input slice(int axis, std::int64_t begin, std::int64_t end) const {
    return {data.slice(axis, begin, end), scaled ? std::optional(scaled->slice(axis, begin, end)) : std::nullopt};
  }

  /// One matrix of a batch. A matrix that has no batch axis is broadcast.
  [[nodiscard]] Input matrix(std::int64_t batch) const { return data.rank() == 3 ? slice(0, batch, batch + 1) : *this; }
};

}  // namespace estoc::cli
