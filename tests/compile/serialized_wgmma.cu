// The accumulator is read between two wgmmas of one group, so ptxas must serialise them, and the build must fail.
#include <cstdint>

#include <estoc/arch/arch.hpp>
#include <estoc/numeric/floats.hpp>

__global__ void product(float* out, std::uint64_t a, std::uint64_t b) {
  float acc[4]{};
  estoc::arch::wgmma_fence();
  estoc::arch::wgmma<estoc::f16, estoc::f16>(acc, a, b, false);
  out[4] = acc[0];
  estoc::arch::wgmma<estoc::f16, estoc::f16>(acc, a, b, true);
  estoc::arch::wgmma_commit();
  estoc::arch::wgmma_wait<0>();
  for (int index = 0; index < 4; ++index) out[index] = acc[index];
}
