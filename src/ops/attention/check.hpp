#pragma once

#include "ops/attention/problem.hpp"

namespace estoc::detail {

struct AttentionOperands {
  const View& q;
  const View& k;
  const View& v;
  const View& o;
  const View* lse = nullptr;
};

// Each throws if any rule is broken.
AttentionProblem checked_attention(const AttentionOperands& operands, const AttentionOptions& options);
AttentionBackwardProblem checked_attention_backward(const AttentionOperands& operands,
                                                    const AttentionGradients& gradients,
                                                    const AttentionOptions& options);
MergeAttentionProblem checked_merge(const AttentionPart& first, const AttentionPart& second,
                                    const AttentionPart& merged, const MergeAttentionOptions& options);

}  // namespace estoc::detail
