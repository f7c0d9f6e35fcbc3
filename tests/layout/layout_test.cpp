#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "estoc/layout/algebra.hpp"
#include "estoc/layout/banks.hpp"
#include "estoc/layout/swizzle.hpp"
#include "estoc/numeric/ratio.hpp"
#include "layout/random_layouts.hpp"

namespace estoc {
namespace {

using test::offsets_of;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StrEq;
using ::testing::ThrowsMessage;

#define EXPECT_REFUSED(expression, rule) \
  EXPECT_THAT([&] { static_cast<void>(expression); }, ThrowsMessage<Error>(HasSubstr(rule)))

constexpr Layout nested{{4, {2, 3}}, {2, {1, 8}}};
constexpr std::int64_t huge = std::int64_t{1} << 62;

// The whole algebra works in constant expressions.
static_assert(nested.rank() == 2 && size(nested) == 24 && cosize(nested) == 24);
static_assert(nested.mode(1) == Layout{{2, 3}, {1, 8}});
static_assert(nested(13) == 11 && nested(1, 3) == 11 && nested({1, {1, 1}}) == 11);
static_assert(Layout{{4}, {1}} != Layout{4, 1} && Layout{{4}, {1}} == concat(Layout{4, 1}));
static_assert(concat(nested).mode(0) == nested && slice(concat(nested), {whole}).layout == concat(nested));
static_assert(row_major(2, 3, 4) == Layout{{2, 3, 4}, {12, 4, 1}});
static_assert(column_major({2, {3, 4}}) == Layout{{2, {3, 4}}, {1, {2, 6}}});
static_assert(flatten(nested) == Layout{{4, 2, 3}, {2, 1, 8}} && group(flatten(nested), 1, 3) == nested);
static_assert(select(row_major(2, 3), {1, 0}) == column_major(3, 2));
static_assert(slice(nested, {3, whole}).layout == concat(nested.mode(1)) && slice(nested, {3, whole}).offset == 6);
static_assert(coalesce(column_major(2, 1, 6)) == Layout{12, 1});
static_assert(complement(Layout{4, 2}, 24) == Layout{{2, 3}, {1, 8}});
static_assert(right_inverse(row_major(2, 3)) == Layout{{3, 2}, {2, 1}});
static_assert(left_inverse(Layout{{4, 8}, {1, 5}}) == Layout{{5, 8}, {1, 4}});
static_assert(compose(row_major(8, 8, 2), tiler(4, Layout{2, 4})) == Layout{{4, 2, 2}, {16, 8, 1}});
static_assert(zipped_divide(row_major(8, 8), tiler(2, 4)) == Layout{{{2, 4}, {4, 2}}, {{8, 1}, {16, 4}}});
static_assert(blocked_product(Layout{2, 1}, Layout{3, 1}) == Layout{{{2, 3}}, {{1, 2}}});
static_assert(recast(row_major(4, 8), 4, 8) == row_major(4, 4));
static_assert(recast(row_major(4, 8), ratio(constant<6>, constant<8>)) == row_major(4, 6));
static_assert(row_major(constant<4>, constant<8>) == row_major(4, 8));
static_assert(recast(Swizzle{3, 4, 3}, 8, 16) == Swizzle{3, 3, 3});

template <auto L>
void expect_at_agrees() {
  const int rows = static_cast<int>(size(detail::unswizzled(L).mode(0)));
  // Twice the size, since both let the last leaf run on.
  for (int index = 0; index < 2 * size(L); ++index) {
    ASSERT_EQ(at<L>(index), L(index)) << L << " at " << index;
    ASSERT_EQ(at<L>(index % (2 * rows), index / rows), L(index % (2 * rows), index / rows)) << L << " at " << index;
  }
}

TEST(Layout, AtAgreesWithRunTimeEvaluation) {
  expect_at_agrees<nested>();
  expect_at_agrees<column_major({{2, 3}, {5, 2}})>();
  expect_at_agrees<Layout{{{3, 1, 2}, {2, 1}}, {{1, 7, 3}, {0, 9}}}>();
  expect_at_agrees<Layout{{{2, 3, 2}, 4}, {{1, 0, 2}, 0}}>();
  expect_at_agrees<Layout{{1, 1}, {0, 0}}>();
  expect_at_agrees<Layout{{{4, 8, 4}, {2, 2, 8}}, {{128, 1, 16}, {64, 8, 512}}}>();
  expect_at_agrees<SwizzledLayout{{3, 3, 3}, row_major(16, 64)}>();
  expect_at_agrees<SwizzledLayout{{2, 0, -3}, nested}>();
}

TEST(Layout, RefusesACompositionThatIsNoLayout) {
  const auto bad = [] { return compose(Layout{{4, 6, 8}, {2, 3, 5}}, Layout{6, 3}); };
  EXPECT_THAT(bad, ThrowsMessage<Error>(StrEq("compose((4,6,8):(2,3,5), 6:3): a composition must step evenly through "
                                              "the modes of the outer layout")));
}

TEST(Layout, ComposesAcrossADigitThatTheFirstModeDoesNotDivide) {
  const Layout result = compose(Layout{{10, 2}, {16, 4}}, Layout{{3, 4}, {1, 5}});
  EXPECT_EQ(result, (Layout{{3, {2, 2}}, {16, {80, 4}}}));
  EXPECT_THAT(offsets_of(result), ElementsAre(0, 16, 32, 80, 96, 112, 4, 20, 36, 84, 100, 116));
}

TEST(Layout, ComposesWhenCarriesCancel) {
  // From 3 to 6, one carry adds 1 and the next takes it away.
  EXPECT_EQ(compose(Layout{{2, 2, 2}, {1, 3, 5}}, Layout{3, 3}), (Layout{3, 4}));
}

TEST(Layout, ComposesHugeLayoutsWithoutVisitingThem) {
  constexpr std::int64_t side = std::int64_t{1} << 30;
  const Layout transposed = row_major(side, side);
  EXPECT_EQ(coalesce(compose(transposed, transposed)), (Layout{side * side, 1}));
  EXPECT_EQ(compose(row_major(3, side), concat(column_major(2, 3 * side / 2))), concat(row_major(3, side)));
  EXPECT_REFUSED(compose(transposed, Layout{side + 1, 1}), "small enough to check point by point");
}

TEST(Layout, InvertsAProductOfConstantAndRunTimeLayouts) {
  constexpr Layout block = column_major(2, 3);
  const Layout product = blocked_product(block, column_major(512, 341));
  const Layout inverse = right_inverse(product);
  ASSERT_EQ(size(inverse), 1047552);
  for (std::int64_t index = 0; index < size(inverse); ++index) ASSERT_EQ(product(inverse(index)), index);
}

TEST(Layout, RefusesWhatIsNotALayout) {
  EXPECT_REFUSED((Layout{{4, 2}, {1, {4, 8}}}), "Layout((4,2), (1,(4,8))): shape and stride must be nested alike");
  EXPECT_REFUSED((Layout{0, 1}), "extents must be positive");
  EXPECT_REFUSED(row_major(4, -1), "extents must be positive");
  EXPECT_REFUSED((Layout{4, -1}), "strides must not be negative");
  EXPECT_REFUSED((Layout{{4, {}}, {1, {}}}), "1 to 32 integers");
  EXPECT_REFUSED((Layout{{huge, 2}, {0, 0}}), "fit in 63 bits");
  EXPECT_REFUSED((Layout{3, huge}), "fit in 63 bits");
}

TEST(Layout, RefusesToOutgrowItsLimits) {
  Layout wide{1, 1};
  for (int doubling = 0; doubling < 5; ++doubling) wide = concat(wide, wide);
  EXPECT_EQ(wide.shape.leaf_count, Tuple::max_leaves);
  EXPECT_REFUSED(concat(wide, Layout{}), "1 to 32 integers");
  EXPECT_REFUSED(logical_product(wide, wide), "1 to 32 integers");

  Layout deep{2, 1};
  for (int level = 0; level < Tuple::max_depth; ++level) deep = concat(deep);
  EXPECT_EQ(compose(Layout{2, 1}, deep), deep);
  EXPECT_REFUSED(concat(deep), "at most 16 deep");
  EXPECT_REFUSED(compose(Layout{2, huge}, Layout{2, 4}), "fit in 63 bits");
  EXPECT_REFUSED(logical_product(Layout{huge, 1}, Layout{4, 1}), "fit in 63 bits");
  EXPECT_REFUSED((Layout{2, huge}(2)), "fit in 63 bits");
}

TEST(Layout, NamesTheRuleThatAnArgumentBreaks) {
  EXPECT_REFUSED(nested.mode(2), "within the rank");
  EXPECT_REFUSED(group(nested, 1, 3), "within the rank");
  EXPECT_REFUSED(select(nested, {0, -1}), "within the rank");
  EXPECT_REFUSED(nested(-1), "must not be negative");
  EXPECT_REFUSED(nested(1, 1, 1), "nested like the shape");
  EXPECT_REFUSED(nested({{1, 1}, 1}), "nested like the shape");
  EXPECT_REFUSED(row_major(2, 2, 2)(1, 1), "nested like the shape");
  EXPECT_REFUSED(nested(whole, 1), "only a slice");
  EXPECT_REFUSED(zipped_divide(Layout{8, 1}, tiler(2, 2)), "zipped_divide(8:1, [2:1,2:1]): a tiler must not have more");
  EXPECT_REFUSED(complement(Layout{{2, 2}, {2, 3}}, 12), "a multiple of the span below it");
  EXPECT_REFUSED(complement(nested, 0), "extents must be positive");
  EXPECT_REFUSED(right_inverse(Layout{{4, 2}, {1, 2}}), "do not overlap");
  EXPECT_REFUSED(left_inverse(Layout{4, 0}), "do not overlap");
  EXPECT_REFUSED(left_inverse(Layout{{2, 2}, {2, 5}}), "divide the next larger");
  EXPECT_REFUSED(recast(Layout{8, 2}, 8, 16), "exactly one mode of stride 1");
  EXPECT_REFUSED(recast(Layout{3, 1}, 4, 8), "must not split an element");
  EXPECT_REFUSED(recast(nested, 0, 8), "widths must be positive");
  EXPECT_REFUSED(recast(Swizzle{3, 0, 3}, 8, 16), "must not split an element");
  EXPECT_REFUSED((Swizzle{3, 58, 3}), "within bits 0 to 62");
  EXPECT_REFUSED((Swizzle{3, 4, 0}), "nonzero shift");
}

TEST(BankConflicts, AColumnCollidesUntilItIsPaddedOrSwizzled) {
  EXPECT_EQ(bank_conflicts(column_major(32, 32)).ways, 1);
  const BankConflicts column = bank_conflicts(row_major(32, 32));
  EXPECT_THAT((std::vector<std::int64_t>{column.ways, column.passes, column.ideal_passes}), ElementsAre(32, 1024, 32));
  EXPECT_EQ(bank_conflicts(Layout{{32, 32}, {33, 1}}).ways, 1);
  static_assert(bank_conflicts(SwizzledLayout{{5, 0, 5}, row_major(32, 32)}).ways == 1);
}

TEST(BankConflicts, ThreadsShareAWord) {
  EXPECT_EQ(bank_conflicts(Layout{32, 0}).ways, 1);
  EXPECT_EQ(bank_conflicts(Layout{32, 1}, {.element_bits = 8}).ways, 1);
  EXPECT_EQ(bank_conflicts(Layout{32, 4}, {.element_bits = 16}).ways, 2);
}

TEST(BankConflicts, WideAccessesAreServedInPartsOfAWarp) {
  constexpr Access rows_of_16_bytes{.element_bits = 16, .vector = 8};
  EXPECT_EQ(bank_conflicts(row_major(32, 8), rows_of_16_bytes).passes, 4);
  EXPECT_EQ(bank_conflicts(row_major(32, 64), rows_of_16_bytes).ways, 8);
  EXPECT_EQ(bank_conflicts(SwizzledLayout{{3, 3, 3}, row_major(32, 64)}, rows_of_16_bytes).ways, 1);
  EXPECT_REFUSED(bank_conflicts(column_major(32, 8), rows_of_16_bytes), "contiguous");
  EXPECT_REFUSED(bank_conflicts(row_major(32, 8), {.vector = 8}), "at most 128 bits");
}

}  // namespace
}  // namespace estoc
