// The text form, expressions, and the conformance vectors that are written in them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "estoc/layout/expression.hpp"
#include "layout/random_layouts.hpp"
#include "support/vectors.hpp"

namespace estoc {
namespace {

using test::mode_sizes;
using test::offset_by_definition;
using test::RandomLayouts;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string outcome(const std::string& text) {
  try {
    return to_string(evaluate_layout_expression(text));
  } catch (const TextError& error) {
    return error.what();
  }
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

using LayoutVectors = test::VectorTest;

TEST_F(LayoutVectors, EveryRowPasses) {
  for (const Row& row : read_rows("layout.tsv")) {
    SCOPED_TRACE(row.at(0));
    const std::string& expected = row.at(1);
    const std::string actual = outcome(row[0]);
    if (expected == "error") {
      EXPECT_THAT(actual, HasSubstr("a composition must step evenly"));
    } else if (expected.find(':') == std::string::npos || actual.starts_with("column")) {
      EXPECT_EQ(actual, expected);
    } else {
      const Layout want = parse_layout(expected);
      const Layout got = parse_layout(actual);
      EXPECT_EQ(mode_sizes(got), mode_sizes(want));
      EXPECT_EQ(coalesce(got), coalesce(want));
      // Point by point as well, so that the verdict does not rest on coalesce alone.
      for (std::int64_t index = 0; index < size(want); index += 1 + size(want) / (1 << 17)) {
        ASSERT_EQ(offset_by_definition(got, index), offset_by_definition(want, index)) << "at " << index;
      }
    }
  }
}

TEST(LayoutText, PrintsWhatItReads) {
  RandomLayouts random(20);
  for (int trial = 0; trial < 1000; ++trial) {
    const Layout layout = random.any(1000);
    ASSERT_EQ(parse_layout(to_string(layout)), layout);
    ASSERT_EQ(parse_tuple(to_string(layout.shape)), layout.shape);
  }
  for (const char* text : {"(4):(1)", "[4:1]", "[4:1,(2,2):(8,1)]", "swizzle(3,4,-3)",
                           "compose(swizzle(3,3,3),(8,64):(64,1))", "9223372036854775807:1"}) {
    EXPECT_EQ(outcome(text), text);
  }
  EXPECT_EQ(outcome(" ( _4 ,\t(2, 3) ) : (2,(_1,8))\r\n"), "(4,(2,3)):(2,(1,8))");
}

TEST(LayoutText, EvaluatesTheFunctionsThatTheVectorsLack) {
  EXPECT_EQ(outcome("row_major(4, 8)"), "(4,8):(8,1)");
  EXPECT_EQ(outcome("column_major((2,(2,3)))"), "(2,(2,3)):(1,(2,4))");
  EXPECT_EQ(outcome("concat(4:1, (2,2):(8,4))"), "(4,(2,2)):(1,(8,4))");
  EXPECT_EQ(outcome("rank(flatten((4,(2,3)):(2,(1,8))))"), "3");
  EXPECT_EQ(outcome("mode(group(row_major(2,3,4), 1, 3), 1)"), "(3,4):(4,1)");
  EXPECT_EQ(outcome("select(row_major(4,8), (1,0))"), "(8,4):(1,8)");
  EXPECT_EQ(outcome("slice(row_major(4,8), (2,_))"), "(8):(1)");
  EXPECT_EQ(outcome("slice_offset(row_major(4,8), (2,_))"), "16");
  EXPECT_EQ(outcome("coalesce_modes(((2,2),3):((1,2),4))"), "(4,3):(1,4)");
  EXPECT_EQ(outcome("complement(2:1, size(row_major(4,8)))"), "16:2");
  EXPECT_EQ(outcome("at(compose(swizzle(3,3,3), row_major(8,64)), (1,0))"), "72");
  EXPECT_EQ(outcome("compose(recast(compose(swizzle(3,4,3), row_major(8,128)), 8, 16), [4,8])"),
            "compose(swizzle(3,3,3),(4,8):(64,1))");
}

TEST(LayoutText, PointsAtTheColumnOfAMistake) {
  EXPECT_EQ(outcome(""), "column 1: expected an integer or '(', but found the end of the text");
  EXPECT_EQ(outcome("(4,8)"), "column 6: expected ':' and a stride, but found the end of the text");
  EXPECT_EQ(outcome("(4,8:(8,1)"), "column 5: expected ',' or ')', but found ':'");
  EXPECT_EQ(outcome("(4,):(1,)"), "column 4: expected an integer or '(', but found ')'");
  EXPECT_EQ(outcome("8:1 x"), "column 5: expected the end of the text, but found 'x'");
  EXPECT_EQ(outcome(std::string("8:1\0", 4)), "column 4: expected the end of the text, but found byte 0");
  EXPECT_EQ(outcome("size(8)"), "column 6: expected a layout, shape:stride, but found an integer");
  EXPECT_EQ(outcome("size(8:1, 2)"), "column 1: size takes 1 argument, but was given 2");
  EXPECT_EQ(outcome("size(8:-1)"), "column 6: Layout(8, -1): strides must not be negative");
  EXPECT_THAT(outcome("size(compoes(8:1,2:1))"), StartsWith("column 6: there is no function 'compoes'"));
  EXPECT_THAT(outcome("size(compose((8,8):(8,1),4:3))"), StartsWith("column 6: compose((8,8):(8,1), 4:3): a compos"));
  EXPECT_THROW(parse_layout("8"), TextError);
  EXPECT_THROW(parse_tuple("8:1"), TextError);
}

TEST(LayoutText, RefusesTextPastItsLimits) {
  const auto nested = [](int depth) { return repeated("(", depth) + "1" + repeated(")", depth); };
  EXPECT_EQ(parse_tuple(nested(16)).depth(), 16);
  EXPECT_EQ(outcome(nested(17)), "column 17: tuples nest at most 16 deep");
  EXPECT_EQ(parse_tuple("(1" + repeated(",1", 31) + ")").leaf_count, 32);
  EXPECT_EQ(outcome("(1" + repeated(",1", 32) + ")"), "column 66: a tuple holds at most 32 integers");
  EXPECT_EQ(outcome(repeated("flatten(", 32) + "8:1" + repeated(")", 32)), "8:1");
  EXPECT_EQ(outcome(repeated("[", 1000)), "column 34: calls and tilers nest at most 32 deep");
  EXPECT_EQ(outcome("9223372036854775808:1"), "column 1: an integer must fit in 63 bits");
  EXPECT_EQ(outcome(repeated(" ", 5000)), "column 4097: the text must have at most 4096 characters");
}

TEST(LayoutText, MangledTextGivesAValueOrAColumn) {
  const std::vector<std::string> seeds = {
      "zipped_divide(((4,2),6,3):((1,4),8,48),[(2,2):(1,4),3])",
      "tiled_divide(blocked_product((2,2):(1,2),(3,4):(4,1)),4:2)",
      "at(recast(compose(swizzle(3,4,3),row_major(8,128)),8,16),(3,5))",
      "slice(group(select(raked_product((2,3):(3,1),4:1),(1,0)),0,1),(_,(1,_)))",
      "concat(left_inverse((4,8):(8,1)),complement(right_inverse((2,4):(4,1)),64))",
      "swizzle(2,1,-3,cosize(logical_product(mode((4,2):(1,8),0),coalesce((2,3):(1,2)))))",
  };
  const std::vector<std::string> scraps = {"(",
                                           ")",
                                           "[",
                                           "]",
                                           ",",
                                           ":",
                                           "_",
                                           "-",
                                           " ",
                                           "0",
                                           "1",
                                           "2",
                                           "7",
                                           "x",
                                           "\xff",
                                           "",
                                           "",
                                           "64",
                                           "4294967296",
                                           "4611686018427387904",
                                           "9223372036854775807"};
  RandomLayouts random(21);
  int values = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::string text = seeds[random.below(std::ssize(seeds))];
    for (auto edits = 1 + random.below(3); edits > 0; --edits) {
      const std::int64_t place = random.below(std::ssize(text));
      const std::int64_t removed = random.below(2);
      text.replace(place, removed, scraps[random.below(std::ssize(scraps))]);
    }
    std::string printed;
    try {
      printed = to_string(evaluate_layout_expression(text));
    } catch (const TextError& error) {
      ASSERT_THAT(error.column(), ::testing::AllOf(::testing::Ge(1U), ::testing::Le(text.size() + 1))) << text;
      continue;
    }
    ++values;
    if (printed.find(':') != std::string::npos) {
      ASSERT_EQ(outcome(printed), printed) << text;
    }
  }
  EXPECT_GT(values, 500);
}

}  // namespace
}  // namespace estoc
