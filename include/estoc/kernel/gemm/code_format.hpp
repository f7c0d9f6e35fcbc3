// The kinds of prepacked weights that Hopper's kernels widen in registers. `prepack` and the kernels agree on these.
#pragma once

#include <estoc/detail/matrix.hpp>
#include <estoc/numeric/arithmetic.hpp>

namespace estoc::detail {

/// Each is a mainloop of its own. A `fine` one reads a scale for every 16 of K, and `mxfp4` one for every 32. The
/// others read one for each K tile.
enum class CodeFormat : std::uint8_t { none, int4, int4_fine, mxfp4, nvfp4, int8, e4m3 };

inline constexpr int finest_group = 16;   // The depth of one wgmma.
inline constexpr int coarse_group = 128;  // No K tile is deeper.

/// `scales` is their type once prepacked, and `groups` how they cut K.
inline CodeFormat code_format(DType codes, DType scales, const Blocking& groups, std::int64_t k) {
  const bool single = groups.count(k) == 1;
  if (!single && (!is_power_of_two(groups.block) || groups.block > (1 << 30))) return CodeFormat::none;
  const auto if_over = [&](int depth, CodeFormat format) {
    return groups.uniform_over(depth, k) ? format : CodeFormat::none;
  };
  if (codes == DType::e2m1) {
    if (scales == DType::e8m0) return if_over(2 * finest_group, CodeFormat::mxfp4);
    return scales == DType::e4m3 ? if_over(finest_group, CodeFormat::nvfp4) : CodeFormat::none;
  }
  if (is_sub_byte(codes)) {
    return groups.uniform_over(coarse_group, k) ? CodeFormat::int4 : if_over(finest_group, CodeFormat::int4_fine);
  }
  if (codes == DType::e5m2) return CodeFormat::none;
  return if_over(coarse_group, codes == DType::e4m3 ? CodeFormat::e4m3 : CodeFormat::int8);
}

/// A row's prepacked scales are at most 2 to this power. Neither a weight overflows f16 then, nor a scale that also
/// makes up for the bias of its codes' exponents.
ESTOC_HOST_DEVICE constexpr int scale_ceiling_exponent(DType codes) { return codes == DType::e2m1 ? 1 : 7; }

}  // namespace estoc::detail
