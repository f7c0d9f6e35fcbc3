#pragma once

#include "ops/route/problem.hpp"

namespace estoc::detail {

/// Throws if any rule is broken.
RouteProblem checked_route(const View& logits, const View& ids, const View& weights, const RouteOptions& options);

}  // namespace estoc::detail
