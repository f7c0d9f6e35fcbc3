// Groups that start at multiples of an alignment, and numbers of either width.
#include "support/errors.hpp"
#include "support/gemm_case.hpp"

namespace estoc::test {
namespace {

using enum DType;
using enum GroupKind;
using AlignedGroups = DeviceTest;

GemmSpec aligned(GemmSpec spec, GroupKind kind, const std::vector<std::int32_t>& sizes, std::int32_t alignment) {
  spec = grouped(spec, kind, sizes);
  std::int32_t end = 0;
  for (std::size_t group = 0; group < sizes.size(); ++group) {
    // An empty group's end may be given either as where it starts, or as where the previous one ends.
    if (sizes[group] > 0 || group % 2 == 0) end = round_up(end, alignment) + sizes[group];
    spec.groups->numbers[group] = end;
  }
  spec.groups->alignment = alignment;
  (kind == k_ends ? spec.k : spec.m) = end + 8;
  return spec;
}

TEST_F(AlignedGroups, RowsBetweenGroupsAreNeitherReadNorWritten) {
  for (const Factors& operands : {blockwise_factors(), plain_factors(bf16, bf16), plain_factors(f32, f32)}) {
    for (const std::int32_t alignment : {16, 128, 256}) {
      EXPECT_TRUE(
          GemmCase(aligned({.n = 40, .k = 48, .factors = operands}, ends, {5, 0, 0, 130, 128, 3}, alignment)).run());
    }
  }
}

TEST_F(AlignedGroups, SwigluAndAnFp8OutputKeepThePaddingToo) {
  // At 40 columns no kernel fuses them, so a quantiser finishes the result, and must find the same rows.
  for (const std::int64_t n : {80, 256}) {
    for (const std::int32_t alignment : {16, 128, 256}) {
      const GemmSpec spec{.n = n, .k = 32, .d_type = e4m3, .activation = Activation::swiglu};
      EXPECT_TRUE(GemmCase(aligned(spec, ends, {5, 0, 0, 130, 128, 3}, alignment)).run());
    }
  }
}

TEST_F(AlignedGroups, MoreGroupsThanAWarpHasLanes) {
  std::vector<std::int32_t> sizes(70);
  for (const std::size_t group : {0, 31, 32, 69}) sizes[group] = 3;
  EXPECT_TRUE(GemmCase(aligned({.n = 16, .k = 32, .d_type = e4m3}, ends, sizes, 128)).run());
}

TEST_F(AlignedGroups, PaddingAlongKIsInNoSum) {
  for (const std::int32_t alignment : {8, 128}) {
    const GemmSpec spec{.m = 24, .n = 40, .factors = plain_factors(bf16, bf16)};
    EXPECT_TRUE(GemmCase(aligned(spec, k_ends, {5, 0, 0, 130, 3}, alignment)).run());
  }
  EXPECT_TRUE(
      GemmCase(aligned({.m = 24, .n = 40, .factors = blockwise_factors()}, k_ends, {128, 0, 100, 3}, 256)).run());
}

TEST_F(AlignedGroups, NumbersMayBeS64) {
  for (const GroupKind kind : {ends, group_ids, counts, k_ends}) {
    for (const DType output : {bf16, e4m3}) {
      GemmSpec spec = grouped({.m = 24, .n = 40, .k = 48, .d_type = output}, kind, {5, 0, 17}, 3);
      spec.groups->type = s64;
      EXPECT_TRUE(GemmCase(spec).run());
    }
  }
}

TEST_F(AlignedGroups, ABadAlignmentIsRefused) {
  const auto refuses = [](GroupKind kind, std::int64_t alignment, const char* words) {
    GemmCase problem(grouped({.n = 8, .k = 16}, kind, {2, 3}));
    GroupSpec spec = *problem.spec.groups;
    spec.alignment = alignment;
    const GroupNumbers numbers(spec);
    return throws(Error::Kind::value, {words},
                  [&] { grouped_gemm(problem.a.operand(), problem.b.operand(), problem.d.view(), numbers.groups()); });
  };
  EXPECT_TRUE(refuses(ends, 0, "alignment is 0, but it must be a power of two from 1 to 4096"));
  EXPECT_TRUE(refuses(ends, 96, "alignment is 96"));
  EXPECT_TRUE(refuses(ends, 8192, "alignment is 8192"));
  EXPECT_TRUE(refuses(counts, 128, "only ends and k_ends take one, not counts"));
}

}  // namespace
}  // namespace estoc::test
