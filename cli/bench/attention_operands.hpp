// The operands of a benchmark's attention, and the check of its results.
#pragma once

#include "bench/attention_arguments.hpp"
#include "bench/attention_shape.hpp"
#include "bench/sampled_operands.hpp"

namespace estoc::cli {

/// Equal copies of normal queries, keys and values. For a backward pass, `o` and `lse` come from the library's forward
/// one, and that `o` is checked with the gradients.
class AttentionOperands : public SampledOperands<AttentionArguments> {
 public:
  AttentionOperands(BenchDevice& device, const AttentionShape& shape, int threads = 0);
};

}  // namespace estoc::cli
