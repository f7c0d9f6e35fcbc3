#include "core/dispatch.hpp"
#include "ops/moe/check.hpp"

namespace estoc {

using detail::CallOptions;

void moe(const View& x, Operand gate_up, Operand down, const View& ids, const View& weights, const View& y,
         const MoeOptions& options) {
  detail::dispatch(detail::checked_moe({x, gate_up, down, ids, weights, y}, options), CallOptions::of("moe", options));
}

std::vector<Candidate> moe_candidates(const View& x, Operand gate_up, Operand down, const View& ids,
                                      const View& weights, const View& y, const MoeOptions& options) {
  return detail::candidates(detail::checked_moe({x, gate_up, down, ids, weights, y}, options),
                            CallOptions::of("moe", options));
}

void sort_by_expert(const View& ids, const SortedSlots& out, const SortByExpertOptions& options) {
  detail::dispatch(detail::checked_sort(ids, out, options), CallOptions::of("sort_by_expert", options));
}

std::vector<Candidate> sort_by_expert_candidates(const View& ids, const SortedSlots& out,
                                                 const SortByExpertOptions& options) {
  return detail::candidates(detail::checked_sort(ids, out, options), CallOptions::of("sort_by_expert", options));
}

void combine(const View& rows, const View& positions, const View& y, const CombineOptions& options) {
  detail::dispatch(detail::checked_combine(rows, positions, y, options), CallOptions::of("combine", options));
}

std::vector<Candidate> combine_candidates(const View& rows, const View& positions, const View& y,
                                          const CombineOptions& options) {
  return detail::candidates(detail::checked_combine(rows, positions, y, options), CallOptions::of("combine", options));
}

}  // namespace estoc
