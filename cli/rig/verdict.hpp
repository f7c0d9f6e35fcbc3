// Holds a matrix against what is expected of it, element by element, on the device where it lies.
#pragma once

#include <string>

#include <estoc/view.hpp>

#include "rig/rig.hpp"

namespace estoc::cli {

struct Verdict {
  std::string failure;  // Empty if every element is within its bound.
  float worst_share_of_bound = 0;

  /// Takes in the verdict on another part of the same result, keeping the first failure. `place` names that part.
  void include(const Verdict& part, const std::string& place);
};

/// Matrix `batch` of an operand. An operand with fewer matrices has one, which serves every batch.
Factor factor_of(Operand operand, std::int64_t batch = 0);

Rounding rounding_to(DType type);

/// An `actual` with scales must have been quantised to the full range of its type, from the start of a block.
Verdict compare(Rig& rig, const Factor& actual, const Expectation& expected);

}  // namespace estoc::cli
