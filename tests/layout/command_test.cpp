// `estoc layout`, from its parsed arguments to what it prints and writes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "layout_command.hpp"

namespace estoc::cli {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr const char* accumulator = "((4,8),(2,2)):((32,1),(16,8))";

class LayoutCommand : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directory(folder); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  /// What was printed, followed by the failure if there was one.
  std::string run(const LayoutArguments& arguments) {
    testing::internal::CaptureStdout();
    std::string failure;
    try {
      status = run_layout(arguments);
    } catch (const std::exception& error) {
      failure = error.what();
    }
    return testing::internal::GetCapturedStdout() + failure;
  }

  [[nodiscard]] std::string file_text() const {
    std::ifstream stream(file);
    return {std::istreambuf_iterator<char>(stream), {}};
  }

  std::filesystem::path folder = testing::TempDir() + "estoc_layout_" + std::to_string(getpid());
  std::string file = folder / "file";
  int status = -1;
};

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto place = text.find(part); place != std::string::npos; place = text.find(part, place + 1)) ++count;
  return count;
}

TEST_F(LayoutCommand, PrintsTheResultATableAndTheConflicts) {
  EXPECT_EQ(run({"select((3,2):(1,32), (1,0))"}),
            "(2,3):(32,1)\n"
            "   |  0  1  2\n"
            "---+---------\n"
            " 0 |  0  1  2\n"
            " 1 | 32 33 34\n"
            "size 6, cosize 35\n"
            "bank conflicts (1 x 32 bits) along a row: none\n"
            "bank conflicts (1 x 32 bits) down a column: 2-way, 6 passes instead of 3\n");
  EXPECT_EQ(status, 0);
  EXPECT_EQ(run({"size(8:2)"}), "8\n");
}

TEST_F(LayoutCommand, CountsVectorsInEitherOrder) {
  EXPECT_THAT(run({.expression = "row_major(32,64)", .element_bits = 16, .vector = 8}),
              AllOf(HasSubstr("row: none"), HasSubstr("column: 8-way, 256 passes instead of 32")));
  EXPECT_THAT(run({.expression = "column_major(64,32)", .element_bits = 16, .vector = 8}),
              AllOf(HasSubstr("row: 8-way, 256 passes instead of 32"), HasSubstr("column: none")));
  EXPECT_THAT(run({.expression = "compose(swizzle(3,3,3), row_major(32,64))", .element_bits = 16, .vector = 8}),
              AllOf(HasSubstr("row: none"), HasSubstr("column: none")));
  EXPECT_THAT(run({.expression = "row_major(4,6)", .vector = 4}), StartsWith("--vector is 4, but it must divide"));
}

TEST_F(LayoutCommand, ShowsWhoOwnsEachCell) {
  EXPECT_THAT(run({.expression = "(16,8):(32,1)", .threads = accumulator}),
              AllOf(HasSubstr("\n 9 |  T4V2  T4V3  T5V2"), HasSubstr("8-way, 32 passes instead of 4")));
  EXPECT_THAT(run({.expression = "4:1", .threads = "(2,2):(0,2)"}),
              AllOf(HasSubstr("T0V0    . T0V1    ."), HasSubstr("2 elements have no owner, and 2 values are repeats")));
  EXPECT_EQ(run({.expression = "4:1", .threads = "3:2"}),
            "--threads sends value 0 of thread 2 to index 4, but EXPR has only 4 elements");
}

TEST_F(LayoutCommand, DrawsEveryCell) {
  run({.expression = "row_major(16,8)", .svg = file, .threads = accumulator});
  const std::string svg = file_text();
  EXPECT_THAT(svg, AllOf(StartsWith("<svg "), HasSubstr("2-way"), EndsWith("</svg>\n")));
  EXPECT_EQ(occurrences(svg, "stroke="), 128);
  EXPECT_EQ(occurrences(svg, ">T31<"), 4);
  EXPECT_EQ(occurrences(svg, ">V3<"), 32);

  run({.expression = "row_major(4,16)", .svg = file, .element_bits = 64});
  EXPECT_EQ(occurrences(file_text(), ">b30<"), 4);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST_F(LayoutCommand, AHugeLayoutIsPrintedButNotDrawn) {
  constexpr const char* huge = "(1000000,1000000):(1000000,1)";
  EXPECT_THAT(run({huge}), AllOf(StartsWith(huge), HasSubstr("the first 32x32 of 1000000x1000000")));
  std::ofstream(file) << "old";
  EXPECT_THAT(run({.expression = huge, .svg = file}), EndsWith("take at most 65536"));
  EXPECT_EQ(file_text(), "old");
  EXPECT_THAT(run({.expression = "8:1", .svg = folder / "missing" / "file"}), StartsWith("cannot write"));
}

TEST_F(LayoutCommand, PointsAtBadSyntax) {
  EXPECT_EQ(run({"(4,8:(1,4)"}),
            "EXPR, column 5: expected ',' or ')', but found ':'\n"
            "  (4,8:(1,4)\n"
            "      ^");
}

TEST_F(LayoutCommand, AnswersEachLineOfTheInput) {
  std::ofstream(file) << "coalesce((2,4):(1,2))\r\n8:\n" << std::string(100'000, '(') << "\nsize(8:2)";
  ASSERT_NE(std::freopen(file.c_str(), "r", stdin), nullptr);
  EXPECT_EQ(run({"-"}),
            "8:1\n"
            "error: column 3: expected an integer or '(', but found the end of the text\n"
            "error: column 4097: the text must have at most 4096 characters\n"
            "8\n");
  EXPECT_EQ(status, 1);
}

}  // namespace
}  // namespace estoc::cli
