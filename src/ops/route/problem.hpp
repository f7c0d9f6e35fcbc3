// A call of `route`, once it has passed its checks.
#pragma once

#include <estoc/route.hpp>

#include "core/problem.hpp"

namespace estoc::detail {

/// With more, the reference's ranks would not fit the shared memory of every card.
inline constexpr int most_route_groups = 1024;

struct RouteProblem {
  Device device;
  std::int64_t tokens = 0;
  int experts = 0;
  int k = 0;
  int groups = 0;  // 0 if no group is ever left out.
  int kept_groups = 0;
  int group_size = 0;
  Matrix logits;   // tokens x experts
  Matrix bias;     // 1 x experts, if present.
  Matrix ids;      // tokens x k
  Matrix weights;  // Likewise.
  RouteScore score = RouteScore::softmax;
  bool normalize = true;
  double scale = 1;
  CallLimits limits;

  void write_key(PlanKey& key) const { key.add(tokens, experts, logits.type); }

  static constexpr Operation operation{"route", "a router"};
  /// Each device has one kernel besides its reference, so there is nothing to tune.
  [[nodiscard]] static std::optional<TuningLine> tuning_line() { return std::nullopt; }

  [[nodiscard]] bool empty() const { return tokens == 0 || k == 0; }
  [[nodiscard]] double bytes() const { return static_cast<double>(tokens) * experts * size_of(logits.type); }
};

}  // namespace estoc::detail
