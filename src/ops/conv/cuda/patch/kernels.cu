#include "ops/conv/cuda/patch/forward.hpp"
#include "ops/conv/cuda/patch/gradient.hpp"

namespace estoc::detail {

int patch_forward_fixed_bytes() { return sizeof(PatchForwardShared); }
int patch_gradient_fixed_bytes() { return sizeof(PatchGradientShared); }

void (*patch_forward_kernel(int blocks))(PatchForwardParams) {
  return blocks == 1 ? patch_forward<1> : blocks == 2 ? patch_forward<2> : patch_forward<4>;
}

void (*patch_gradient_kernel(int blocks))(PatchGradientParams) {
  return blocks == 1 ? patch_gradient<1> : blocks == 2 ? patch_gradient<2> : patch_gradient<4>;
}

}  // namespace estoc::detail
