#pragma once

#include <estoc/kernel/hopper_gemm_config.hpp>
#include <estoc/kernel/hopper_gemm_params.hpp>
#include <estoc/tile/box.hpp>

#include "manifest.hpp"

namespace estoc::detail {

/// A compiled kernel, and what its types tell the code that launches it.
struct HopperInstance {
  HopperGemmConfig config;
  void (*kernel)(HopperGemmParams) = nullptr;
  int stages = 0;
  int shared_bytes = 0;
  int inbox_size = 0;
  int partial_sum_bytes = 0;  // One warp's.
  Box a_box;
  Box b_box;
  Box d_box;
  Box a_scale_box;  // With no rows if TMA does not suit these scales.
  Box b_scale_box;
};

void add_hopper_instance(Manifest& manifest, const HopperInstance& instance);

}  // namespace estoc::detail
