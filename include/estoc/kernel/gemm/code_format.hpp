// The kinds of prepacked weights that Hopper's kernels widen in registers. `prepack` and the kernels agree on these.
#pragma once

#include <estoc/detail/matrix.hpp>
#include <estoc/numeric/arithmetic.hpp>

namespace estoc::detail {

/// Each has a mainloop of its own. `int4_paired` is `int4_fine` with the zero points of two rows in each byte: one
/// mainloop for both would have a fifth more instructions.
enum class CodeFormat : std::uint8_t { none, int4, int4_fine, mxfp4, nvfp4, int8, e4m3, int4_paired };

ESTOC_HOST_DEVICE constexpr bool is_signed_integer(DType type) { return type == DType::s4 || type == DType::s8; }

inline constexpr int finest_group = 16;   // The depth of one wgmma.
inline constexpr int coarse_group = 128;  // The usual size.

/// How much of K must share a scale.
ESTOC_HOST_DEVICE constexpr int scale_depth_of(CodeFormat format) {
  if (format == CodeFormat::int4_fine || format == CodeFormat::int4_paired || format == CodeFormat::nvfp4)
    return finest_group;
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
  if (codes == DType::e2m1 && scales == DType::e8m0 && groups.block == 32) format = CodeFormat::mxfp4;
  if (codes == DType::e2m1 && scales == DType::e4m3 && groups.block == 16) format = CodeFormat::nvfp4;
  if (codes == DType::e2m1 && groups.origin != 0) format = CodeFormat::none;
  // The kernel finds a group by a shift.
  const bool shifts = groups.count(k) == 1 || (is_power_of_two(groups.block) && groups.block <= 1 << 30);
  return shifts && groups.uniform_over(scale_depth_of(format), k) ? format : CodeFormat::none;
}

/// A row's prepacked scales are at most 2 to this power. Neither a weight overflows f16 then, nor a scale that also
/// makes up for the bias of its codes' exponents.
ESTOC_HOST_DEVICE constexpr int scale_ceiling_exponent(DType codes) { return codes == DType::e2m1 ? 1 : 7; }

/// A prepacked weight's groups along K. Their scales come by `a_scale_map`, and their zero points by `b_scale_map`.
/// A sparse weight's metadata takes the place of scales.
struct WeightGroups {
  CodeFormat format = CodeFormat::none;
  DType scale_type = DType::bf16;
  bool has_zeros = false;
  bool is_signed = false;          // Integers without zero points.
  std::uint32_t nibble_flips = 0;  // The top bits of eight such codes.
  int origin = 0;
  int shift = 0;              // A group is 2 to this power deep.
  int bytes = 0;              // That land in each stage.
  bool paired_zeros = false;  // It makes `int4_fine` into `int4_paired`.

  [[nodiscard]] ESTOC_HOST_DEVICE int group_of(int k) const {
    return static_cast<int>((static_cast<unsigned>(k) + static_cast<unsigned>(origin)) >> shift);
  }
  /// How many start after `first`, up to `first + distance`.
  [[nodiscard]] ESTOC_HOST_DEVICE int groups_between(int first, int distance) const {
    return group_of(first + distance) - group_of(first);
  }
};

}  // namespace estoc::detail
