#pragma once

#include <estoc/kernel/common/pdl_prefetch.hpp>

#include "ops/gemm/cuda/hopper/division.hpp"

namespace estoc::detail {

/// How one launch uses L2, and the time between itself and its neighbours. None of it changes a result.
struct MemoryPlan {
  std::int64_t band = 1;  // Of the rasterization: rows of tiles that are walked together.
  bool long_stream = false;
  arch::Eviction weight_eviction = arch::Eviction::normal;
  PdlPrefetch pdl;
};

std::int64_t band_height(const HopperGemmConfig& config, const WorkDivision& work);

/// The most, for groups whose own heights only the kernel knows. It fits the bands to each.
std::int64_t ragged_band_height(const HopperGemmConfig& config, const WorkDivision& work);

/// One full wave of narrow tiles reads more than L2 can serve, unless neighbouring SMs ask for the same lines at the
/// same time. They do if the grid starts on an empty GPU, so such a kernel lets nothing start beside it.
bool starts_alone(const HopperGemmConfig& config, const WorkDivision& work);

/// `problem` is in the kernel's terms.
MemoryPlan plan_memory(const GemmProblem& problem, const HopperGemmConfig& config, const WorkDivision& work,
                       const GpuInfo& gpu);

}  // namespace estoc::detail
