#pragma once

#include <optional>

#include <estoc/view.hpp>

namespace estoc::cli {

/// A matrix that may have scales.
struct Input {
  View data;
  std::optional<Scaled> scaled{};

  [[nodiscard]] Operand operand() const { return scaled ? Operand(*scaled) : Operand(data); }
};

}  // namespace estoc::cli
