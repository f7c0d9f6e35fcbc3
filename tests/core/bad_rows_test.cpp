// Bad input to a product's gather and scatter.
#include <array>

#include "core/bad_input.hpp"

namespace estoc::test::bad_input {
namespace {

class BadRows : public BadInput {
 protected:
  std::array<std::int64_t, 4> numbers{2, -1, 0, 3};
  const View rows{numbers.data(), s64, {4}};
  std::array<std::int32_t, 2> ends{1, 4};
  const View experts = fresh(f32, {2, 6, 5});

  void grouped_refused(Parts parts, const Groups& groups, const GemmOptions& options) {
    refused(Kind::value, parts, [&] { grouped_gemm(a, experts, d, groups, options); });
  }
};

TEST_F(BadRows, ShapesAndTypes) {
  option_refused(Kind::value, {"gemm: a_rows is 2x2, but it must be a vector"}, {.a_rows = fresh(s32, {2, 2})});
  option_refused(Kind::type, {"gemm: d_rows is f32, but it must be s32 or s64"}, {.d_rows = fresh(f32, {4})});
  option_refused(Kind::value, {"gemm: d is 4x5, but the product of 3 a_rows of 4x6 and 6x5 is 3x5"},
                 {.a_rows = rows.slice(0, 0, 3)});
  option_refused(Kind::value, {"gemm: d_rows is a vector of 3, but the product has 4 rows"},
                 {.d_rows = rows.slice(0, 0, 3)});
  gemm_refused(Kind::value, {"gemm: b is 2x6x5, but with a_rows it must have 2 axes"}, a, experts,
               fresh(f32, {2, 4, 5}), {.a_rows = rows});
  gemm_refused(Kind::value, {"gemm: a is 4x6 and b is 6, but with d_rows each operand must be a real matrix"}, a,
               fresh(f32, {6}), fresh(f32, {4}), {.d_rows = rows});
  gemm_refused(Kind::unsupported, {"gemm: a is s4, but with a_rows it must have whole bytes"},
               Scaled{fresh(s4, {4, 6}), fresh(f32, {4, 1}), {1, 6}}, b, d, {.a_rows = rows});
}

TEST_F(BadRows, Placement) {
  option_refused(Kind::value, {"gemm: a_rows is on cuda:0, but a is on cpu"},
                 {.a_rows = fresh(s32, {4}, Device::cuda())});
  option_refused(Kind::value, {"gemm: d at", "overlaps d_rows"}, {.d_rows = View(d.data(), s32, {4})});
}

TEST_F(BadRows, TheCpuRefusesANumberThatNamesNoRow) {
  const auto number_refused = [&](Parts parts, std::int64_t last, const GemmOptions& options) {
    numbers.back() = last;
    refused(Kind::value, parts, [&] { gemm(a, b, d, options); });
    grouped_refused(parts, Groups::ends(View(ends.data(), s32, {2})), options);
  };
  number_refused({"gemm: a_rows[3] is 4, but it must be -1, or one of the 4 rows"}, 4, {.a_rows = rows});
  number_refused({"gemm: a_rows[3] is 4294967296, but"}, std::int64_t{1} << 32, {.a_rows = rows});
  number_refused({"gemm: d_rows[3] is -2, but"}, -2, {.d_rows = rows});
  number_refused({"gemm: d_rows[0] and d_rows[3] are both 2, but no row may be written twice"}, 2, {.d_rows = rows});
}

TEST_F(BadRows, GroupsAndListsThatTakeNone) {
  refused(Kind::value, {"grouped_gemm: a_rows is given, but with groups only ends and group_ids take it"}, [&] {
    grouped_gemm(fresh(f32, {2, 4, 6}), experts, fresh(f32, {2, 4, 5}), Groups::counts(View(ends.data(), s32, {2})),
                 {.a_rows = rows});
  });
  const std::array items{GemmItem{a, b, d}};
  refused(Kind::value, {"gemm_list: options.d_rows is set, but a list takes neither"},
          [&] { gemm_list(items, {.d_rows = rows}); });
}

}  // namespace
}  // namespace estoc::test::bad_input
