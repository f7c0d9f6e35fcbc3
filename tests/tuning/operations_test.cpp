// What the dispatcher gives every operation: candidates, a kernel by name, and a line in a tuning table.
#include <gmock/gmock.h>

#include <vector>

#include <estoc/estoc.hpp>

#include "support/errors.hpp"

namespace estoc::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

class EveryOperation : public testing::Test {
 protected:
  View zeros(DType type, const Dims& shape) { return {memory_.emplace_back(4096).data(), type, shape}; }

  std::vector<std::vector<float>> memory_;
  View x_ = zeros(DType::f32, {4, 256});
  Scaled codes_{zeros(DType::e4m3, {4, 256}), zeros(DType::f32, {4, 2}), {1, 128}};
  View totals_ = zeros(DType::f32, {4});
};

TEST_F(EveryOperation, ListsItsCandidatesWithTheReferenceLastOfThoseThatRun) {
  const std::pair<std::vector<Candidate>, const char*> lists[] = {
      {quantize_candidates(x_, codes_), "reference_quantize_cpu"},
      {dequantize_candidates(codes_, x_), "reference_dequantize_cpu"},
      {reduce_candidates(x_, Reduction::sum, totals_, {.axes = Dims{1}}), "reference_reduce_cpu"}};
  for (auto [candidates, reference] : lists) {
    std::erase_if(candidates, [](const Candidate& candidate) { return !candidate.refusal.empty(); });
    ASSERT_GE(candidates.size(), 2U);
    EXPECT_TRUE(candidates.front().name.ends_with(cpu_info().vector_unit));
    EXPECT_GT(candidates.front().estimated_microseconds, 0);
    EXPECT_EQ(candidates.back().name, reference);
  }
}

TEST_F(EveryOperation, RefusesAnotherOperationsKernelByName) {
  EXPECT_TRUE(throws(Error::Kind::value, {"quantize: kernel is \"reference_gemm_cpu\", which is not a quantiser"},
                     [&] { quantize(x_, codes_, {.kernel = "reference_gemm_cpu"}); }));
  EXPECT_TRUE(throws(Error::Kind::value, {"dequantize: kernel is \"reference_quantize_cpu\""},
                     [&] { dequantize(codes_, x_, {.kernel = "reference_quantize_cpu"}); }));
}

TEST_F(EveryOperation, HasALineThatSurvivesItsText) {
  TuningTable table;
  table.record_quantize(x_, codes_, {.max_threads = 2, .kernel = "reference_quantize_cpu"}, 1);
  table.record_dequantize(codes_, x_, {.kernel = "reference_dequantize_cpu"}, 2);
  table.record_reduce(x_, Reduction::absmax, totals_, {.axes = Dims{1}, .kernel = "reference_reduce_cpu"}, 3);
  const std::string text = table.text();
  EXPECT_THAT(
      text,
      HasSubstr("\nquantize 4x256 x=f32:rows out=e4m3:rows:1x128 threads=2 kernel=reference_quantize_cpu us=1\n"));
  EXPECT_THAT(text,
              HasSubstr("\ndequantize 4x256 x=e4m3:rows:1x128 out=f32:rows kernel=reference_dequantize_cpu us=2\n"));
  EXPECT_THAT(text, HasSubstr("\nreduce 4x256 reduction=absmax x=f32:rows kernel=reference_reduce_cpu us=3\n"));
  EXPECT_EQ(TuningTable::parse(text).text(), text);
  EXPECT_THAT(TuningTable::parse(text).warnings(), IsEmpty());
}

TEST_F(EveryOperation, FollowsItsLine) {
  // Only the reference sums in FP64, and so keeps the one that lies between these two.
  std::vector<float>& terms = memory_[0];
  terms[0] = 0x1p30F;
  terms[64] = 1;
  terms[255] = -0x1p30F;
  const auto total_with = [&](const TuningTable* table) {
    reduce(x_, Reduction::sum, totals_, {.axes = Dims{1}, .tuning = table});
    return memory_[3][0];
  };
  TuningTable table;
  table.record_reduce(x_, Reduction::sum, totals_, {.axes = Dims{1}, .kernel = "reference_reduce_cpu"}, 1);
  EXPECT_EQ(total_with(nullptr), 0);
  EXPECT_EQ(total_with(&table), 1);
}

TEST_F(EveryOperation, AMalformedLineNamesItsCause) {
  const auto refuses = [](const std::string& line, const char* words) {
    return throws(Error::Kind::value, {words}, [&] {
      TuningTable::parse("estoc tuning table version 1\ndevice cpu Any\n" + line + " kernel=k us=1");
    });
  };
  EXPECT_TRUE(refuses("reduce 4x8x2 reduction=sum x=f32:rows", "but it must be OUTPUTSxTERMS"));
  EXPECT_TRUE(refuses("reduce 4x8 reduction=median x=f32:rows", "reduction is \"median\", but it must be one of sum"));
  EXPECT_TRUE(refuses("quantize 4x8 x=f32:rows", "out= is missing"));
  EXPECT_TRUE(refuses("gemm_list 4x8x2", "it starts with \"gemm_list\""));
}

TEST_F(EveryOperation, ACallWithGroupsIsNotRecorded) {
  const std::int32_t end = 4;
  const QuantizeOptions options{.groups = Groups::ends({&end, DType::s32, {1}}), .kernel = "reference_quantize_cpu"};
  TuningTable table;
  EXPECT_TRUE(
      throws(Error::Kind::value, {"the call has groups"}, [&] { table.record_quantize(x_, codes_, options, 1); }));
}

}  // namespace
}  // namespace estoc::test
