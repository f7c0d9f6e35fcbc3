#pragma once

#include <optional>

#include <estoc/attention.hpp>

namespace estoc::cli {

/// A call of `attention` or, if it has `lse` and `gradients`, of `attention_backward`.
struct AttentionArguments {
  View q;
  View k;
  View v;
  View o;
  AttentionOptions options{};
  std::optional<View> lse{};
  std::optional<AttentionGradients> gradients{};

  void run() const {
    if (gradients) return attention_backward(q, k, v, o, lse.value(), *gradients, options);
    attention(q, k, v, o, options);
  }

  [[nodiscard]] std::vector<Candidate> candidates() const {
    if (gradients) return attention_backward_candidates(q, k, v, o, lse.value(), *gradients, options);
    return attention_candidates(q, k, v, o, options);
  }
};

}  // namespace estoc::cli
