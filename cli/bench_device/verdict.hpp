// Compares each element of a matrix with its expected value, on the device that holds it.
#pragma once

#include <string>

#include <estoc/view.hpp>

#include "bench_device/bench_device.hpp"

namespace estoc::cli {

struct Verdict {
  std::string failure;  // Empty if every element is within its bound.
  float worst_share_of_bound = 0;

  /// Merges the verdict on another part of the same result, keeping the first failure. `place` names that part.
  void include(const Verdict& part, const std::string& place);
};

/// An operand that has only one matrix is broadcast to every batch.
OperandMatrix matrix_of(Operand operand);

Rounding rounding_to(DType type);

/// An `actual` with scales must have been quantised to the full range of its type, from the start of a block.
Verdict compare(BenchDevice& device, const OperandMatrix& actual, const Expectation& expected);

/// For the elements that a sample leaves out. It catches those that were poisoned and never written.
Verdict check_finite(BenchDevice& device, const View& actual);

}  // namespace estoc::cli
