#pragma once

#include <estoc/kernel/sm80_gemm_config.hpp>
#include <estoc/kernel/sm80_gemm_params.hpp>

#include "manifest.hpp"

namespace estoc::detail {

struct Sm80Instance {
  Sm80GemmConfig config;
  void (*kernel)(Sm80GemmParams) = nullptr;
  int shared_bytes = 0;
};

void add_sm80_instance(Manifest& manifest, const Sm80Instance& instance);

}  // namespace estoc::detail
