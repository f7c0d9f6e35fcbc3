#include "core/dispatch.hpp"
#include "ops/route/check.hpp"

namespace estoc {

using detail::CallOptions;

void route(const View& logits, const View& ids, const View& weights, const RouteOptions& options) {
  detail::dispatch(detail::checked_route(logits, ids, weights, options), CallOptions::of("route", options));
}

std::vector<Candidate> route_candidates(const View& logits, const View& ids, const View& weights,
                                        const RouteOptions& options) {
  return detail::candidates(detail::checked_route(logits, ids, weights, options), CallOptions::of("route", options));
}

}  // namespace estoc
