// The kinds of prepacked weights that Hopper's kernels widen in registers. `prepack` and the kernels agree on these.
#pragma once

#include <estoc/detail/matrix.hpp>
#include <estoc/numeric/arithmetic.hpp>

namespace estoc::detail {

/// Each has a mainloop of its own.
enum class CodeFormat : std::uint8_t { none, int4, int4_fine, mxfp4, nvfp4, int8, e4m3 };

inline constexpr int finest_group = 16;   // The depth of one wgmma.
inline constexpr int coarse_group = 128;  // No K tile is deeper.

/// How much of K must share a scale.
ESTOC_HOST_DEVICE constexpr int scale_depth_of(CodeFormat format) {
  if (format == CodeFormat::int4_fine || format == CodeFormat::nvfp4) return finest_group;
  return format == CodeFormat::mxfp4 ? 2 * finest_group : coarse_group;
}

/// `scales` is their type once prepacked, and `groups` how they cut K.
inline CodeFormat code_format(DType codes, DType scales, const Blocking& groups, std::int64_t k) {
  CodeFormat format = CodeFormat::none;
  if (is_integer(codes) && !is_sub_byte(codes)) format = CodeFormat::int8;
  if (is_integer(codes) && is_sub_byte(codes)) {
    format = groups.uniform_over(coarse_group, k) ? CodeFormat::int4 : CodeFormat::int4_fine;
  }
  if (codes == DType::e4m3) format = CodeFormat::e4m3;
  if (codes == DType::e2m1 && scales == DType::e8m0) format = CodeFormat::mxfp4;
  if (codes == DType::e2m1 && scales == DType::e4m3) format = CodeFormat::nvfp4;
  // The kernel finds a group by a shift.
  const bool shifts = groups.count(k) == 1 || (is_power_of_two(groups.block) && groups.block <= 1 << 30);
  return shifts && groups.uniform_over(scale_depth_of(format), k) ? format : CodeFormat::none;
}

/// A row's prepacked scales are at most 2 to this power. Neither a weight overflows f16 then, nor a scale that also
/// makes up for the bias of its codes' exponents.
ESTOC_HOST_DEVICE constexpr int scale_ceiling_exponent(DType codes) { return codes == DType::e2m1 ? 1 : 7; }

}  // namespace estoc::detail
