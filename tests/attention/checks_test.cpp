// What attention refuses, what a GPU does with numbers that the CPU refuses, and the merge.
#include <cmath>

#include "fixture.hpp"
#include "support/draw.hpp"
#include "support/errors.hpp"

namespace estoc::test {
namespace {

using enum DType;
using Kind = Error::Kind;

using AttentionChecks = AttentionTest;

TEST_F(AttentionChecks, ErrorsNameTheArgumentAndLeaveTheOutput) {
  Array result(f32, {2 * 3 * 4 * 8});
  const View o(result.view().data(), f32, {2, 3, 4, 8}, device());
  const View q = filled(f32, {2, 3, 4, 8});
  const View k = filled(f32, {2, 5, 2, 8});
  const View two = filled(s32, {2});
  const auto refuses = [&](std::string_view text, const View& keys, const View& values,
                           const AttentionOptions& options = {}, Kind kind = Kind::value) {
    EXPECT_TRUE(throws(kind, {"attention: ", text}, [&] { attention(q, keys, values, o, options); }));
  };
  refuses("k is 5x2x8, but it must be [B, Lk, Hkv, d], unless it is packed and k_ends", filled(f32, {5, 2, 8}), k);
  refuses("k is 1x5x2x8, but it must be [B, Lk, Hkv, d], where B is 2", filled(f32, {1, 5, 2, 8}), k);
  refuses("q's 4 heads must be a positive multiple of k's 3", filled(f32, {2, 5, 3, 8}), k);
  refuses("k is 2x5x2x7, but it must be of q's head size", filled(f32, {2, 5, 2, 7}), k);
  refuses("v is 2x4x2x8, but it must be k's shape", k, filled(f32, {2, 4, 2, 8}));
  refuses("v is 2x5x2x577, but a head's size must be from 1 to 576", k, filled(f32, {2, 5, 2, 577}));
  refuses("o is 2x3x4x8, but it must be q's shape with v's head size, which is 2x3x4x6", k, filled(f32, {2, 5, 2, 6}));
  refuses("k is f16, but it must be f32, e4m3 or e5m2", filled(f16, k.shape()), k, {}, Kind::type);
  refuses("scale is inf", k, k, {.scale = HUGE_VAL});
  refuses("the left of window is -1", k, k, {.window = {-1}});
  refuses("softcap is 1e+39, but it must be finite, and within the range of f32", k, k, {.softcap = 1e39});
  refuses("softcap is -1", k, k, {.softcap = -1});
  refuses("sinks is a vector of 2, but it must be [H], which is 4", k, k, {.sinks = filled(f32, {2})});
  refuses("mask is 2x5, but it must broadcast to [B, H, Lq, Lk], which is 2x4x3x5", k, k, {.mask = filled(u8, {2, 5})});
  refuses("q is 2x3x4x8, but with q_ends it must be [tokens, heads, d]", k, k, {.q_ends = two});
  refuses("k_lengths is a vector of 3, but it must be [B], where B is 2", k, k, {.k_lengths = filled(s32, {3})});
  refuses("page_table is given, but it needs k_lengths", k, k, {.page_table = filled(s32, {2, 1})});
  refuses("k_scale is given for f32, but only FP8 takes it", k, k, {.k_scale = {2}}, Kind::type);
  const View flat = filled(f32, {5, 2, 8});
  refuses("mask is given with k_ends", flat, flat, {.mask = filled(u8, {1}), .k_ends = two});
  EXPECT_TRUE(throws(Kind::value, {"attention: o at ", "overlaps q"}, [&] { attention(o, k, k, o); }));
  EXPECT_TRUE(throws(Kind::value, {"attention: lse is 2x3x4, but it must be [B, H, Lq], which is 2x4x3"}, [&] {
    attention(q, k, k, o, filled(f32, {2, 3, 4}));
  }));
  EXPECT_TRUE(holds_within(result, [](Index) { return unwritten; }));
}

TEST_F(AttentionChecks, TheCpuRefusesNumbersOutOfRangeAndAGpuClampsThem) {
  const View q = filled(f32, {2, 1, 1, 4});
  const View pages = filled(f32, {2, 5, 1, 4});
  const View flat = filled(f32, {5, 1, 4});
  const auto check = [&](std::string_view text, const View& k, const AttentionOptions& options) {
    Array result(f32, {8});
    const auto call = [&] { attention(q, k, k, View(result.view().data(), f32, q.shape(), device()), options); };
    if (!on_gpu()) {
      EXPECT_TRUE(throws(Kind::value, {text}, call));
      return;
    }
    call();
    // Anything that is read out of bounds is NaN.
    EXPECT_TRUE(holds_within(result, [](Index) { return Interval{0, 1}; })) << text;
  };
  check("k_lengths[1] is 6, but it must be from 0 to the 5 keys", pages, {.k_lengths = filled(s32, {2}, {5, 6})});
  check("k_lengths[0] is -1", pages, {.k_lengths = filled(s64, {2}, {-1, 1e15})});
  check("k_ends[1] is 2, but it must be from its sequence's start, 3, to the 5 tokens of k", flat,
        {.k_ends = filled(s32, {2}, {3, 2})});
  check("k_ends[0] is -4", flat, {.k_ends = filled(s32, {2}, {-4, 9})});
  check("page_table[0, 1] is 2, but it must be one of the 2 pages", pages,
        {.k_lengths = filled(s32, {2}, {6}), .page_table = filled(s32, {2, 2}, {0, 2, -1, 1})});
}

TEST_F(AttentionChecks, AMergeWeighsItsPartsAndSkipsOneWithNoKeys) {
  const double nan = std::nan("");
  const double none = -HUGE_VAL;
  const AttentionPart first{filled(f32, {3, 1, 1}, {0, nan, 1}), filled(f32, {1, 3}, {none, none, 0})};
  const AttentionPart second{filled(bf16, {3, 1, 1}, {0, 3, 5}), filled(f32, {1, 3}, {none, 2, std::log(3)})};
  Array o(f32, {3, 1, 1});
  Array lse(f32, {1, 3});
  merge_attention(first, second, {o.view(), lse.view()});
  const auto expected = [](std::int64_t token, double empty, double lone, double both) {
    return token == 0 ? Interval{empty, empty} : token == 1 ? Interval{lone, lone} : Interval{both - 1e-6, both + 1e-6};
  };
  EXPECT_TRUE(holds_within(o, [&](Index at) { return expected(at.batch, 0, 3, 4); }));
  EXPECT_TRUE(holds_within(lse, [&](Index at) { return expected(at.column, none, 2, std::log(4)); }));
}

TEST_F(AttentionChecks, AMergeTakesAnyTypesAndStrides) {
  for (const std::int64_t number : fuzz_cases(30)) {
    Random random(number);
    const Dims shape{random.between(1, 9), random.between(1, 5), random.pick({1, 6, 64, 130})};
    const auto any_o = [&] {
      const DType type = random.pick({f32, f16, bf16});
      return Array(type, shape, random.one_in(2) ? Storage{} : any_output_storage(random));
    };
    const auto any_lse = [&] { return Array(f32, {shape[1], shape[0]}, any_output_storage(random)); };
    Array o[] = {any_o(), any_o(), any_o()};
    Array lse[] = {any_lse(), any_lse(), any_lse()};
    for (Array* input : {o, o + 1, lse, lse + 1}) input->fill([&](Index) { return random.uniform(-3, 3); });
    merge_attention({o[0].view(), lse[0].view()}, {o[1].view(), lse[1].view()}, {o[2].view(), lse[2].view()});
    const auto weight = [&](int part, Index at) { return std::exp(lse[part].get(at)); };
    const auto near = [](double value) { return Interval{value - 1e-5, value + 1e-5}; };
    ASSERT_TRUE(holds_within(lse[2], [&](Index at) { return near(std::log(weight(0, at) + weight(1, at))); }))
        << number;
    ASSERT_TRUE(holds_within(o[2], [&](Index at) {
      const Index row{0, at.row, at.batch};
      return near(std::lerp(o[0].get(at), o[1].get(at), weight(1, row) / (weight(0, row) + weight(1, row))));
    })) << number;
  }
}

}  // namespace
}  // namespace estoc::test
