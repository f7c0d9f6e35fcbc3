#include "core/record_choice.hpp"
#include "ops/reduce/check.hpp"

namespace estoc {

using detail::CallOptions;
using detail::checked_reduce;

void reduce(const View& x, Reduction reduction, const View& out, const ReduceOptions& options) {
  detail::dispatch(checked_reduce(x, reduction, out, options), CallOptions::of("reduce", options));
}

std::vector<Candidate> reduce_candidates(const View& x, Reduction reduction, const View& out,
                                         const ReduceOptions& options) {
  return detail::candidates(checked_reduce(x, reduction, out, options), CallOptions::of("reduce", options));
}

void TuningTable::record_reduce(const View& x, Reduction reduction, const View& out, const ReduceOptions& options,
                                double microseconds) {
  detail::record_choice(*this, checked_reduce(x, reduction, out, options), CallOptions::of("reduce", options), "out",
                        out, microseconds);
}

}  // namespace estoc
