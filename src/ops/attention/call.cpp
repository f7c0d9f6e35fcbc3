#include "core/dispatch.hpp"
#include "ops/attention/check.hpp"

namespace estoc {

using detail::CallOptions;

void attention(const View& q, const View& k, const View& v, const View& o, const AttentionOptions& options) {
  detail::dispatch(detail::checked_attention({q, k, v, o}, options), CallOptions::of("attention", options));
}

void attention(const View& q, const View& k, const View& v, const View& o, const View& lse,
               const AttentionOptions& options) {
  detail::dispatch(detail::checked_attention({q, k, v, o, &lse}, options), CallOptions::of("attention", options));
}

void attention_backward(const View& q, const View& k, const View& v, const View& o, const View& lse,
                        const AttentionGradients& gradients, const AttentionOptions& options) {
  detail::dispatch(detail::checked_attention_backward({q, k, v, o, &lse}, gradients, options),
                   CallOptions::of("attention_backward", options));
}

void merge_attention(const AttentionPart& first, const AttentionPart& second, const AttentionPart& merged,
                     const MergeAttentionOptions& options) {
  detail::dispatch(detail::checked_merge(first, second, merged, options), CallOptions::of("merge_attention", options));
}

std::vector<Candidate> attention_candidates(const View& q, const View& k, const View& v, const View& o,
                                            const AttentionOptions& options) {
  return detail::candidates(detail::checked_attention({q, k, v, o}, options), CallOptions::of("attention", options));
}

std::vector<Candidate> attention_backward_candidates(const View& q, const View& k, const View& v, const View& o,
                                                     const View& lse, const AttentionGradients& gradients,
                                                     const AttentionOptions& options) {
  return detail::candidates(detail::checked_attention_backward({q, k, v, o, &lse}, gradients, options),
                            CallOptions::of("attention_backward", options));
}

std::vector<Candidate> merge_attention_candidates(const AttentionPart& first, const AttentionPart& second,
                                                  const AttentionPart& merged, const MergeAttentionOptions& options) {
  return detail::candidates(detail::checked_merge(first, second, merged, options),
                            CallOptions::of("merge_attention", options));
}

}  // namespace estoc
