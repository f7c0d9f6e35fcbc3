#include <gmock/gmock.h>

#include <algorithm>
#include <estoc/estoc.hpp>
#include <vector>

#include "support/errors.hpp"

namespace estoc::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// The cost model never picks it for these problems, so seeing it shows that the table was followed.
const std::string reference = "reference_gemm_cpu";
const std::string title = "estoc tuning table version 1\n";
const std::string choice = "gemm 8x24x32 a=f32:rows b=f32:columns d=f32:rows kernel=reference_gemm_cpu us=1\n";

std::string replaced(std::string text, const std::string& old_part, const std::string& new_part) {
  return text.replace(text.find(old_part), old_part.size(), new_part);
}

class Tuning : public testing::Test {
 protected:
  View ones(DType type, const Dims& shape) { return {memory_.emplace_back(16384, 1.0F).data(), type, shape}; }

  std::string chosen(const TuningTable& table, GemmOptions options = {}) const {
    options.tuning = &table;
    return GemmPlan(a_, b_, d_, options).choice().name;
  }

  [[nodiscard]] TuningTable recorded(GemmOptions options = {}) const {
    options.kernel = reference;
    TuningTable table;
    table.record(a_, b_, d_, options, 1);
    return table;
  }

  [[nodiscard]] std::string device_line() const {
    const std::string text = recorded().text();
    return text.substr(text.find("device"), text.find("gemm") - text.find("device"));
  }

  std::vector<std::vector<float>> memory_;
  View a_ = ones(DType::f32, {8, 32});
  View b_ = ones(DType::f32, {24, 32}).transposed();
  View d_ = ones(DType::f32, {8, 24});
};

TEST_F(Tuning, AChoiceOverridesTheCostModelAndSurvivesItsText) {
  EXPECT_NE(chosen(TuningTable()), reference);
  const TuningTable table = TuningTable::parse(recorded().text());
  EXPECT_EQ(table.text(), title + "\n" + device_line() + choice);
  EXPECT_EQ(chosen(table), reference);
  EXPECT_THAT(table.warnings(), IsEmpty());
  gemm(a_, b_, d_, {.tuning = &table});
  EXPECT_EQ(std::count(memory_[2].begin(), memory_[2].end(), 32.0F), 8 * 24);
  EXPECT_NE(GemmPlan(a_, b_, d_).choice().name, reference);
}

TEST_F(Tuning, ACachedPlanFollowsEachChangeOfTheTable) {
  TuningTable table;
  const TuningTable earlier_copy = table;
  const std::string usual = chosen(table);
  table.merge(recorded());
  EXPECT_EQ(chosen(table), reference);
  EXPECT_EQ(chosen(earlier_copy), usual);
  table.record(a_, b_, d_, {.kernel = usual}, 2);
  EXPECT_EQ(chosen(table), usual);
  EXPECT_EQ(table.size(), 1U);
  table = recorded();
  EXPECT_EQ(chosen(table), reference);
}

TEST_F(Tuning, OtherCallsAreLeftToTheCostModel) {
  const TuningTable table = recorded();
  EXPECT_NE(chosen(table, {.max_threads = 1}), reference);
  EXPECT_EQ(chosen(recorded({.max_threads = 1}), {.max_threads = 1}), reference);
  EXPECT_NE(chosen(table, {.batch_invariant = true}), reference);
  EXPECT_NE(GemmPlan(a_, ones(DType::f32, {32, 24}), d_, {.tuning = &table}).choice().name, reference);
  EXPECT_NE(GemmPlan(a_.slice(0, 0, 7), b_, d_.slice(0, 0, 7), {.tuning = &table}).choice().name, reference);
}

TEST_F(Tuning, Tf32AndSwigluHaveKeysOfTheirOwn) {
  const TuningTable tf32 = TuningTable::parse(recorded({.math = Math::tf32}).text());
  EXPECT_THAT(tf32.text(), HasSubstr("d=f32:rows math=tf32 kernel="));
  EXPECT_EQ(chosen(tf32, {.math = Math::tf32}), reference);
  EXPECT_NE(chosen(tf32), reference);
  EXPECT_NE(chosen(recorded(), {.math = Math::tf32}), reference);

  const View half = ones(DType::f32, {8, 12});
  const auto gated_choice = [&](const TuningTable& table) {
    return GemmPlan(a_, b_, half, {.activation = Activation::swiglu, .tuning = &table}).choice().name;
  };
  const std::string in_two_steps = reference + "/then-finish";
  TuningTable gated;
  gated.record(a_, b_, half, {.activation = Activation::swiglu, .kernel = reference}, 1);
  EXPECT_THAT(gated.text(), HasSubstr("activation=swiglu kernel=" + in_two_steps));
  EXPECT_EQ(gated_choice(TuningTable::parse(gated.text())), in_two_steps);
  EXPECT_NE(gated_choice(TuningTable::parse(replaced(gated.text(), " activation=swiglu", ""))), in_two_steps);
}

TEST_F(Tuning, AGroupedCallIsLeftToTheCostModel) {
  // Only the reference sums in FP64, and so keeps the ones that lie between these two.
  memory_[0][0] = 0x1p30F;
  memory_[0][31] = -0x1p30F;
  const TuningTable table = recorded();
  gemm(a_, b_, d_, {.tuning = &table});
  ASSERT_EQ(memory_[2][0], 30);
  const std::int32_t end = 8;
  const View one_expert = View(b_.data(), DType::f32, {1, 24, 32}).transposed();
  grouped_gemm(a_, one_expert, d_, Groups::ends({&end, DType::s32, {1}}), {.tuning = &table});
  EXPECT_NE(memory_[2][0], 30);
}

TEST_F(Tuning, AnotherDeviceIsReportedAndNotTrusted) {
  const TuningTable table = TuningTable::parse(title + "device cpu Another, avx2\n" + choice);
  EXPECT_THAT(table.warnings(), ElementsAre(HasSubstr("\"cpu Another, avx2\" are ignored")));
  EXPECT_NE(chosen(table), reference);
}

TEST_F(Tuning, AnUnknownKernelIsReportedAndNotTrusted) {
  for (const std::string kernel : {"retired/split2", "reference_quantize_cpu"}) {
    const TuningTable table = TuningTable::parse(replaced(recorded().text(), reference, kernel));
    EXPECT_THAT(table.warnings(), ElementsAre(HasSubstr(kernel)));
    EXPECT_EQ(chosen(table), chosen(TuningTable()));
  }
}

TEST_F(Tuning, VersionOneOpensAndKeepsItsMeaning) {
  const TuningTable stored = TuningTable::load(FIXTURES "/version-1.tuning");
  EXPECT_EQ(stored.size(), 5U);
  EXPECT_THAT(stored.warnings(), ElementsAre(HasSubstr("Example Processor"), HasSubstr("Example GPU")));

  const TuningTable table =
      TuningTable::parse(replaced(stored.text(), "device cpu Example Processor, avx2\n", device_line()));
  EXPECT_EQ(chosen(table), reference);
  const Scaled x{ones(DType::e4m3, {16, 256}), ones(DType::f32, {16, 2}), {1, 128}};
  const Scaled w{ones(DType::e4m3, {64, 256}), ones(DType::f32, {1, 2}), {128, 128}};
  EXPECT_EQ(GemmPlan(x, w.transposed(), ones(DType::bf16, {16, 64}), {.tuning = &table}).choice().name, reference);
  const View strided(a_.data(), DType::f32, {3, 8, 32}, {512, 64, 2}, Device::cpu());
  const GemmPlan batched(strided, ones(DType::f32, {32, 24}), ones(DType::f32, {3, 24, 8}).transposed(),
                         {.max_threads = 1, .tuning = &table});
  EXPECT_EQ(batched.choice().name, reference);
}

TEST_F(Tuning, ATableMayBeEditedByHandAndJoinedToAnother) {
  const std::string edited =
      "\xef\xbb\xbf# Mine\r\nestoc  tuning table version 1 \r\n\r\n" + device_line() +
      "\tgemm 8x24x32 us=1 kernel=reference_gemm_cpu d=f32:rows batches=1\tb=f32:columns a=f32:rows # Why";
  EXPECT_EQ(TuningTable::parse(edited).text(), recorded().text());
  EXPECT_EQ(TuningTable::parse(replaced(recorded().text(), reference, "older") + edited).text(), recorded().text());
}

TEST_F(Tuning, AMalformedTableNamesTheLineAndTheCause) {
  const std::string good = title + "device cpu Any\n" + choice;
  const std::vector<std::pair<std::string, std::string>> faults{
      {"", "is empty"},
      {"M,N,K\n", "line 1: it is \"M,N,K\", but a table starts with"},
      {replaced(good, "version 1", "version 2"), "line 1: the version is \"2\""},
      {title + choice, "line 2: a choice comes before"},
      {replaced(good, "cpu Any", "tpu Any"), "line 2: \"device\" needs cpu or cuda"},
      {replaced(good, "gemm 8", "gemv 8"), "line 3: it starts with \"gemv\""},
      {replaced(good, "8x24x32", "8x24"), "line 3: the shape is \"8x24\""},
      {replaced(good, "8x24x32", "8xx24x32"), "line 3: the shape is"},
      {replaced(good, "f32:columns", "f33:columns"), "line 3: b is \"f33:columns\""},
      {replaced(good, "us=1", "us=1,5"), "line 3: us is \"1,5\""},
      {replaced(good, "us=1", "us=1 us=2"), "line 3: \"us\" is given twice"},
      {replaced(good, "us=1", "us=1 sms=many"), "line 3: sms is \"many\""},
      {replaced(good, "us=1", "us=1 math=fast"), "line 3: math is \"fast\", but it must be tf32"},
      {replaced(good, "us=1", "us=1 colour=red"), "line 3: \"colour\" is not a field"},
      {good.substr(0, good.find("_cpu us")), "line 3: us= is missing"}};
  for (const auto& fault : faults) {
    EXPECT_TRUE(throws(Error::Kind::value, {fault.second}, [&] { TuningTable::parse(fault.first); }));
  }
  EXPECT_TRUE(throws(Error::Kind::value, {"cannot read", "absent", "No such file"},
                     [] { TuningTable::load(FIXTURES "/absent"); }));
  EXPECT_TRUE(throws(Error::Kind::value, {"cannot read", "directory"}, [] { TuningTable::load(FIXTURES); }));
}

TEST_F(Tuning, OnlyAKernelThatServesTheCallIsRecorded) {
  TuningTable table;
  EXPECT_TRUE(throws(Error::Kind::value, {"options.kernel is empty"}, [&] { table.record(a_, b_, d_, {}, 1); }));
  EXPECT_TRUE(throws(Error::Kind::value, {"\"none\""}, [&] { table.record(a_, b_, d_, {.kernel = "none"}, 1); }));
  EXPECT_TRUE(
      throws(Error::Kind::value, {"microseconds is -1"}, [&] { table.record(a_, b_, d_, {.kernel = reference}, -1); }));
  EXPECT_EQ(table.size(), 0U);
}

}  // namespace
}  // namespace estoc::test
