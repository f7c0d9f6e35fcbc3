// The operands of a benchmark's convolution, and the check of its result.
#pragma once

#include <vector>

#include <estoc/conv.hpp>
#include <estoc/tuning.hpp>

#include "bench/conv_shape.hpp"
#include "bench/sampled_operands.hpp"

namespace estoc::cli {

/// A call of one pass, with its arrays in that function's order.
struct ConvArguments {
  ConvPass pass;
  View first;
  View second;
  View result;
  ConvOptions options;

  void run() const;
  [[nodiscard]] std::vector<Candidate> candidates() const;
  void record(TuningTable& table, double microseconds) const;
};

/// Equal copies of normal operands.
class ConvOperands : public SampledOperands<ConvArguments> {
 public:
  ConvOperands(BenchDevice& device, const ConvShape& shape, int threads = 0);
};

}  // namespace estoc::cli
