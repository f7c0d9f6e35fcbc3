// A compiled Hopper GEMM kernel, as the library's host code sees it.
#pragma once

#include <span>

#include <estoc/kernel/hopper_gemm_config.hpp>
#include <estoc/kernel/hopper_gemm_params.hpp>
#include <estoc/tile/box.hpp>
#include <estoc/tile/launch.hpp>

namespace estoc::detail {

struct HopperInstance {
  HopperGemmConfig config;
  // Both call the CUDA runtime that the kernel was linked with, which for an author's kernel may not be the library's.
  void (*launch)(const Launch& shape, std::span<const HopperGemmParams> problems, const void* functor) = nullptr;
  int (*active_clusters)(const Launch& shape) = nullptr;
  bool has_functor = false;
  int stages = 0;
  int shared_bytes = 0;
  int inbox_size = 0;
  int partial_sum_bytes = 0;  // One warp's.
  Cut a_cut = Cut::matrix;
  Cut b_cut = Cut::matrix;
  Box a_box;
  Box b_box;
  Box d_box;
  Box d_word_box;   // With no rows if a 32-bit D cannot be staged.
  Box a_scale_box;  // With no rows if TMA does not suit these scales.
  Box b_scale_box;
};

}  // namespace estoc::detail
