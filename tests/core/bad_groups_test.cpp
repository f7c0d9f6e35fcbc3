// Bad input to the calls that take groups or lists.
#include <deque>
#include <utility>

#include "core/bad_input.hpp"

namespace estoc::test::bad_input {
namespace {

class BadGroups : public BadInput {
 protected:
  View numbers(std::vector<std::int32_t> values) {
    auto& kept = numbers_.emplace_back(std::move(values));
    return {kept.data(), s32, {std::ssize(kept)}};
  }

  void grouped_refused(Parts parts, const View& left, const View& right, const View& out, const Groups& groups,
                       const GemmOptions& options = {}) {
    refused(Kind::value, parts, [&] { grouped_gemm(left, right, out, groups, options); });
  }

  void rows_refused(Parts parts, const Groups& groups, const GemmOptions& options = {}) {
    grouped_refused(parts, a, experts, d, groups, options);
  }

  void list_refused(Kind kind, Parts parts, const std::vector<GemmItem>& items, const GemmOptions& options = {}) {
    refused(kind, parts, [&] { gemm_list(items, options); });
  }

 private:
  std::deque<std::vector<std::int32_t>> numbers_;

 protected:
  const View experts = fresh(f32, {2, 6, 5});
  const View slots = fresh(f32, {2, 4, 6});
  const View layers = fresh(f32, {2, 4, 5});
  const View other_d = fresh(f32, {4, 5});
  const View valid = numbers({1, 4});
};

TEST_F(BadGroups, TheUnchangedOperandsAreValid) {
  EXPECT_NO_THROW(grouped_gemm(a, experts, d, Groups::ends(valid), {.bias = fresh(f32, {2, 5})}));
  EXPECT_NO_THROW(grouped_gemm(a, experts, d, Groups::group_ids(numbers({1, 1, -1, -1}))));
  EXPECT_NO_THROW(grouped_gemm(slots, experts, layers, Groups::counts(valid)));
  EXPECT_NO_THROW(grouped_gemm(a, b, layers, Groups::k_ends(valid)));
  EXPECT_NO_THROW(grouped_gemm(codes, b, layers, Groups::k_ends(numbers({0, 6}))));
  EXPECT_NO_THROW(quantize(a, codes, {.groups = Groups::ends(valid)}));
  EXPECT_NO_THROW(gemm_list(std::vector<GemmItem>{{a, b, d, d}, {a, b, other_d}}));
}

TEST_F(BadGroups, NoGroupsAndNoItemsWriteNothing) {
  const Groups none = Groups::ends(numbers({}));
  grouped_gemm(a, experts.slice(0, 0, 0), d, none);
  quantize(a, codes, {.groups = none});
  gemm_list({});
  EXPECT_TRUE(untouched());
}

TEST_F(BadGroups, TheVectorOfNumbers) {
  refused(Kind::type, {"grouped_gemm: ends is u8, but it must be s32 or s64"},
          [&] { grouped_gemm(a, experts, d, Groups::ends(fresh(u8, {2}))); });
  rows_refused({"grouped_gemm: ends is 2x1, but it must be a vector"}, Groups::ends(fresh(s32, {2, 1})));
  rows_refused({"grouped_gemm: ends is on cuda:0"}, Groups::ends(fresh(s32, {2}, Device::cuda())));
  rows_refused({"grouped_gemm: d at", "overlaps ends"}, Groups::ends(View(d.data(), s32, {2})));
  rows_refused({"grouped_gemm: workspace at", "overlaps ends"}, Groups::ends(valid),
               {.workspace = std::span(static_cast<std::byte*>(valid.data()), 4)});
  rows_refused({"grouped_gemm: group_ids is a vector of 2, but it needs an id for each of the 4 rows"},
               Groups::group_ids(valid));
  rows_refused({"grouped_gemm: groups.kind is 9"}, {static_cast<GroupKind>(9), valid});
  rows_refused({"grouped_gemm: expected_rows is -1"}, Groups::counts(valid, -1));
}

TEST_F(BadGroups, Shapes) {
  rows_refused({"grouped_gemm: b is 2x6x5, but it must have a matrix for each of the 3 groups in ends"},
               Groups::ends(numbers({1, 2, 3})));
  grouped_refused({"b is 6x5, but with ends it must have 3 axes, with the group first"}, a, b, d, Groups::ends(valid));
  grouped_refused({"a is 2x4x6, but with ends it must have 2 axes"}, slots, experts, d, Groups::ends(valid));
  grouped_refused({"d is 2x4x5, but with ends it must have 2 axes"}, a, experts, layers, Groups::ends(valid));
  grouped_refused({"a is 4x6, but with counts it must have 3 axes"}, a, experts, layers, Groups::counts(valid));
  grouped_refused({"b is 2x6x5, but with k_ends it must have 2 axes"}, a, experts, layers, Groups::k_ends(valid));
  grouped_refused({"d is 2x4x5, but", "each of the 1 groups in k_ends"}, a, b, layers, Groups::k_ends(numbers({6})));
  rows_refused({"grouped_gemm: bias is 3x5, but it must be a vector of 5", "or 2x5"}, Groups::ends(valid),
               {.bias = fresh(f32, {3, 5})});
  rows_refused({"grouped_gemm: c is 2x4x5, but it must broadcast to d's shape, 4x5"}, Groups::ends(valid),
               {.c = layers});
  rows_refused({"grouped_gemm: kernel is \"fastest\""}, Groups::ends(valid), {.kernel = "fastest"});
  refused(Kind::unsupported, {"cpu_few_rows_portable", "the problem is grouped"},
          [&] { grouped_gemm(a, experts, d, Groups::ends(valid), {.kernel = "cpu_few_rows_portable"}); });
}

TEST_F(BadGroups, TheCpuReadsTheNumbers) {
  rows_refused({"grouped_gemm: ends[0] is -1, but it must be from 0 to the number of rows, 4"},
               Groups::ends(numbers({-1, 4})));
  rows_refused({"ends[1] is 5, but it must be from 0"}, Groups::ends(numbers({1, 5})));
  rows_refused({"ends[1] is 2 and ends[0] is 3, but ends must not decrease"}, Groups::ends(numbers({3, 2})));
  rows_refused({"group_ids[0] is 2, but it must be -1 or a group from 0 to 1"},
               Groups::group_ids(numbers({2, 2, 2, 2})));
  rows_refused({"group_ids[3] is -2, but"}, Groups::group_ids(numbers({0, 0, 0, -2})));
  rows_refused({"group_ids[2] is 1 and group_ids[1] is 0, but a group must start at a multiple of 128 rows"},
               Groups::group_ids(numbers({0, 0, 1, 1})));
  rows_refused({"group_ids[2] is 0 and group_ids[1] is -1"}, Groups::group_ids(numbers({0, -1, 0, 0})));
  grouped_refused({"counts[1] is 5, but it must be from 0 to the capacity, 4"}, slots, experts, layers,
                  Groups::counts(numbers({4, 5})));
  grouped_refused({"k_ends[1] is 7, but it must be from 0 to K, 6"}, a, b, layers, Groups::k_ends(numbers({1, 7})));
  grouped_refused({"k_ends[0] is 1, but with FP8 factors it must be a multiple of 128, or K, 6"}, codes.data, b, layers,
                  Groups::k_ends(valid));
}

TEST_F(BadGroups, Quantize) {
  const auto groups_refused = [&](Parts parts, const Groups& groups) {
    quantize_refused(Kind::value, parts, a, codes, {.groups = groups});
  };
  groups_refused({"quantize: groups are k_ends, but they must divide the rows"}, Groups::k_ends(valid));
  groups_refused({"quantize: x is 4x6, but with counts it must have 3 axes"}, Groups::counts(valid));
  groups_refused({"quantize: ends[1] is 9, but"}, Groups::ends(numbers({1, 9})));
  groups_refused({"quantize: out.scales at", "overlaps ends"}, Groups::ends(View(codes.scales.data(), s32, {2})));
  quantize_refused(Kind::value, {"quantize: out.block is 2x4, but with groups it must be one row high"}, a,
                   {codes.data, fresh(f32, {2, 2}), {2, 4}}, {.groups = Groups::ends(valid)});
}

TEST_F(BadGroups, AListNamesTheItemAndRunsNoOther) {
  const View tall = fresh(f32, {7, 5});
  const View on_gpu = fresh(f32, {4, 6}, Device::cuda());
  const View spread(fresh(f32, {6, 10}).data(), f32, {6, 5}, {10, 2}, {});
  const GemmItem good{a, b, d};
  list_refused(Kind::value, {"gemm_list: items[1].a is 4x6 and items[1].b is 7x5"}, {good, {a, tall, other_d}});
  list_refused(Kind::value, {"gemm_list: items[1].a is on cuda:0, but items[0].a is on cpu"},
               {good, {on_gpu, b, other_d}});
  list_refused(Kind::value, {"gemm_list: beta is 2, but there is no items[1].c"}, {{a, b, d, d}, {a, b, other_d}},
               {.beta = 2});
  list_refused(Kind::value, {"gemm_list: options.c is set, but each item"}, {good}, {.c = d});
  list_refused(Kind::value, {"gemm_list: options.bias is set"}, {good}, {.bias = fresh(f32, {5})});
  list_refused(Kind::unsupported, {"gemm_list: items[1]: kernel is \"cpu_few_rows_portable\", which cannot serve"},
               {good, {a, spread, other_d}}, {.kernel = "cpu_few_rows_portable"});
  const Scaled narrow{fresh(e4m3, {4, 5}), fresh(f32, {4, 1}), {1, 128}};
  list_refused(Kind::unsupported, {"gemm_list: kernel is \"cpu_list_portable\", which cannot serve items[1]"},
               {good, {a, b, narrow}}, {.kernel = "cpu_list_portable"});
  list_refused(Kind::value, {"gemm_list: items[2]: workspace has 0 aligned bytes, but an FP8 output needs"},
               {good, {a, b, other_d}, {a, b, narrow}}, {.workspace = std::span<std::byte>()});
}

TEST_F(BadGroups, ItemsMustNotOverlap) {
  const View rows_of_b = b.slice(0, 2, 6);
  const View other_b = fresh(f32, {6, 5});
  list_refused(Kind::value, {"gemm_list: items[2].d at", "overlaps items[0].d at"},
               {{a, b, d}, {a, b, other_d}, {a, b, d}});
  list_refused(Kind::value, {"items[1].d at", "overlaps items[0].b at"}, {{a, b, d}, {a, other_b, rows_of_b}});
  list_refused(Kind::value, {"items[0].d at", "overlaps items[1].c at"}, {{a, b, d}, {a, b, other_d, d}});

  const View both = fresh(f32, {4, 10});
  const View left = both.slice(1, 0, 5);
  const View right = both.slice(1, 5, 10);
  EXPECT_NO_THROW(gemm_list(std::vector<GemmItem>{{a, b, left}, {a, b, right}}));
}

}  // namespace
}  // namespace estoc::test::bad_input
