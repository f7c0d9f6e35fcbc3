#pragma once

#include <functional>

namespace estoc::detail::cpu {

/// Calls `region`, which must not throw, on a thread that can start an OpenMP team. That is this thread, unless it came
/// through a fork: OpenMP would then wait for ever for the workers that anyone had started for it in the parent.
void lead_team(const std::function<void()>& region);

}  // namespace estoc::detail::cpu
