// The names of release 0.1.0 that exist only in nvcc's device code. Add to this file, but never change what it says.
#include <estoc/arch/convert.hpp>
#include <estoc/arch/math.hpp>

#include "pins.hpp"

#if defined(__CUDA_ARCH__)
namespace estoc::arch {

__device__ void conversions(float value, std::uint16_t code) {
  PIN_TYPE(std::uint16_t, float_to_f16(value));
  PIN_TYPE(std::uint16_t, float_to_bf16(value));
  PIN_TYPE(float, f16_to_float(code));
  PIN_TYPE(std::uint32_t, floats_to_f16_pair(value, value));
  PIN_TYPE(std::uint32_t, floats_to_bf16_pair(value, value));
  PIN_TYPE(std::uint16_t, floats_to_e4m3_pair(value, value));
  PIN_TYPE(std::uint16_t, floats_to_e5m2_pair(value, value));
  PIN_TYPE(std::uint32_t, e4m3_pair_to_f16_pair(code));
  PIN_TYPE(float, approximate_exp2(value) + approximate_reciprocal(value));
  PIN_TYPE(float, max_or_nan(value, value) + min_or_nan(value, value));
}

}  // namespace estoc::arch
#endif
