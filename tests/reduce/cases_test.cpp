// Results that are written out here, and the shapes that each path of a kernel serves.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "reduce/reduce_case.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using enum DType;
using enum Reduction;
using testing::ElementsAre;
using Reduce = DeviceTest;

constexpr Number nan = std::numeric_limits<Number>::quiet_NaN();
constexpr Number infinity = std::numeric_limits<Number>::infinity();

/// Checked on every entry. Text tells the zeros apart, and makes one NaN equal another.
std::vector<std::string> results(const ReduceSpec& spec, const std::vector<Number>& values) {
  ReduceCase problem(spec, [&](std::size_t element) { return values.at(element); });
  EXPECT_TRUE(problem.run_everywhere());
  std::vector<std::string> texts;
  for (std::size_t element = 0; element < problem.out.size(); ++element) {
    std::ostringstream text;
    text.precision(19);
    text << problem.out.get(element);
    texts.push_back(text.view() == "-nan" ? "nan" : text.str());
  }
  return texts;
}

std::string result(DType type, Reduction reduction, const std::vector<Number>& values, std::optional<DType> out = {}) {
  return results({type, {std::ssize(values)}, std::nullopt, reduction, out}, values).at(0);
}

TEST_F(Reduce, RowMaximaOfNegativeValuesStayNegative) {
  std::vector<Number> values(16);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = -static_cast<Number>(i);
  EXPECT_THAT(results({f32, {4, 4}, Dims{1}, max}, values), ElementsAre("-0", "-4", "-8", "-12"));
}

TEST_F(Reduce, EachReductionOfEachType) {
  for (const DType type : {f64, f32, f16, bf16, e4m3, e5m2, s8, s32, s64}) {
    std::vector<std::string> all;
    for (const Reduction reduction : {sum, mean, prod, min, max, absmax, sumsq, argmin, argmax}) {
      all.push_back(result(type, reduction, {2, -4, 3, 1}));
    }
    EXPECT_THAT(all, ElementsAre("2", "0.5", "-24", "-4", "3", "4", "30", "1", "2")) << name_of(type);
  }
}

TEST_F(Reduce, NanSpreadsZerosKeepTheirSignsAndTiesGoToTheFirst) {
  for (const DType type : {f64, f32, f16, bf16, e4m3, e5m2}) {
    SCOPED_TRACE(name_of(type));
    for (const Reduction reduction : {sum, mean, prod, min, max, absmax, sumsq}) {
      EXPECT_EQ(result(type, reduction, {1, nan, -2}), "nan");
    }
    for (const Reduction reduction : {argmin, argmax}) {
      EXPECT_EQ(result(type, reduction, {infinity, -infinity, -nan, nan}), "2");
      EXPECT_EQ(result(type, reduction, {-0.0L, 0, -0.0L}), "0");
      EXPECT_EQ(result(type, reduction, {0, -0.0L, 0}), "0");
    }
    EXPECT_EQ(result(type, max, {-0.0L, 0, -0.0L}), "0");
    EXPECT_EQ(result(type, min, {0, -0.0L, 0}), "-0");
    EXPECT_EQ(result(type, absmax, {-0.0L}), "0");
    EXPECT_EQ(result(type, argmax, {-infinity, -infinity}), "0");
  }
}

TEST_F(Reduce, AnIndexCountsInRowMajorOrderWhateverTheStrides) {
  for (const Dims& strides : {Dims{3, 1}, Dims{1, 2}, Dims{-3, -1}, Dims{-1, 2}}) {
    EXPECT_THAT(results({.shape = {2, 3}, .axes = Dims{1, 0}, .reduction = argmax, .x_placement = {strides}},
                        {0, 0, 7, 7, 7, 0}),
                ElementsAre("2"));
  }
}

TEST_F(Reduce, EmptyAxesGiveTheIdentityAndNoAxesChangeNothing) {
  EXPECT_THAT(results({f32, {2, 0}, Dims{1}, sum}, {}), ElementsAre("0", "0"));
  EXPECT_EQ(result(s8, prod, {}), "1");
  EXPECT_EQ(result(bf16, mean, {}), "nan");
  EXPECT_THAT(results({f32, {0, 3}, Dims{1}, max}, {}), ElementsAre());
  EXPECT_THAT(results({f32, {2}, Dims{}, sumsq}, {3, -4}), ElementsAre("9", "16"));
  EXPECT_THAT(results({f32, {}, std::nullopt, absmax}, {-3}), ElementsAre("3"));
}

TEST_F(Reduce, IntegersAreSummedIn64Bits) {
  EXPECT_EQ(result(u8, sum, {255, 255}), "510");
  EXPECT_EQ(result(s32, sumsq, {INT32_MIN}), "4611686018427387904");
  EXPECT_EQ(result(s64, sum, {INT64_MAX, 1}), "-9223372036854775808");
  EXPECT_EQ(result(s64, max, {INT64_MAX - 1, INT64_MAX - 2}), "9223372036854775806");
  EXPECT_EQ(result(s64, mean, {0x1p62L, 0x1p62L}), "4611686018427387904");
  EXPECT_EQ(result(s8, absmax, {-128, 5}), "127");
  EXPECT_EQ(result(s8, absmax, {-128, 5}, s32), "128");
}

TEST_F(Reduce, TheEndsOfANarrowIntegersRangeAreFoundAnywhereInALongRun) {
  for (const DType type : {s8, u8, s32}) {
    const Number range = type == s32 ? 0x1p32L : 256;
    const Number lowest = type == u8 ? 0 : -range / 2;
    for (const Reduction reduction : {min, max, absmax, argmin, argmax}) {
      for (const std::int64_t axis : {0, 1}) {
        // Each row has both ends at places of its own, and most have them twice.
        ReduceCase problem({type, {11, 1100}, Dims{axis}, reduction}, [&](std::size_t i) {
          return i % 701 == 0 ? lowest : i % 613 == 5 ? lowest + range - 1 : lowest + 1 + static_cast<Number>(i % 254);
        });
        EXPECT_TRUE(problem.run_everywhere());
      }
    }
  }
}

TEST_F(Reduce, NarrowFloatsAreSummedInFp32) {
  EXPECT_EQ(result(bf16, sum, std::vector<Number>(4096, 1)), "4096");
  EXPECT_EQ(result(f16, mean, std::vector<Number>(100, 60000)), "60000");
  EXPECT_EQ(result(e4m3, sum, std::vector<Number>(101, 448)), "45248");
}

TEST_F(Reduce, SumsPartialProductsWithAGemmsEpilogue) {
  constexpr std::int64_t parts = 3;
  constexpr std::int64_t m = 24;
  constexpr std::int64_t n = 40;
  constexpr std::int64_t k = 32;
  Random random(1);
  Strided a(bf16, {m, parts * k});
  Strided b(bf16, {parts * k, n});
  Strided c(bf16, {m, n});
  for (Strided* operand : {&a, &b, &c}) {
    for (std::size_t i = 0; i < operand->size(); ++i) operand->set(i, static_cast<Number>(random.between(-8, 8)));
    operand->upload();
  }
  Strided partials(f32, {parts, m, n});
  Strided split(bf16, {m, n});
  Strided whole(bf16, {m, n});
  for (Strided* output : {&partials, &split, &whole}) output->upload();

  gemm(View(a.view().data(), bf16, {parts, m, k}, {k, parts * k, 1}, device()),
       View(b.view().data(), bf16, {parts, k, n}, device()), partials.view());
  reduce(partials.view(), sum, split.view(), {.axes = Dims{0}, .c = c.view(), .alpha = 0.5, .beta = -2});
  gemm(a.view(), b.view(), whole.view(), {.c = c.view(), .alpha = 0.5, .beta = -2});
  split.download();
  whole.download();
  for (std::size_t i = 0; i < split.size(); ++i) ASSERT_EQ(split.get(i), whole.get(i)) << "element " << i;
  EXPECT_TRUE(split.guards_intact());
}

TEST_F(Reduce, ALongSumIsAccurateWithNoWorkspace) {
  const std::vector<float> terms(1 << 24, 0.1F);
  Buffer x(device(), terms.size() * sizeof(float));
  x.copy_from_host(terms.data(), x.size());
  const Buffer out(device(), sizeof(float));
  reduce({x.data(), f32, {std::ssize(terms)}, device()}, sum, {out.data(), f32, {}, device()},
         {.workspace = std::span<std::byte>()});
  float total = 0;
  out.copy_to_host(&total, sizeof total);
  EXPECT_NEAR(total / (0x1p24 * terms[0]), 1, 1e-6);
}

TEST_F(Reduce, RunsOfEveryShortLength) {
  for (std::int64_t length = 1; length <= (simulated() ? 17 : 66); ++length) {
    for (const std::int64_t axis : {0, 1}) {
      Random random(length);
      ReduceCase problem({f32, {333, length}, Dims{axis}}, [&](std::size_t) { return random.between(1, 999); });
      ASSERT_TRUE(simulated() ? problem.run() : problem.run_everywhere());
    }
  }
}

TEST_F(Reduce, LongUnalignedLinesAreReadToTheirLastElementAndNoFurther) {
  // A warp's four loads cover 1,024 elements. These lines end in the first of them, and in the last one's last vector.
  for (const std::int64_t length : {2049, 3071}) {
    for (const std::int64_t axis : {0, 1}) {
      for (const auto& [type, reduction] :
           {std::pair{bf16, sum}, {e5m2, sumsq}, {s8, min}, {u8, mean}, {f16, argmax}}) {
        ReduceSpec spec{type, {21, length}, Dims{axis}, reduction};
        if (type == bf16) spec.out_type = f32;
        Random random(length);
        // Each line's ends lie beyond all that comes before them, so a lost or borrowed one changes any result.
        ReduceCase problem(spec, [&](std::size_t element) -> Number {
          const auto row = static_cast<std::int64_t>(element) / length;
          const bool is_end = (static_cast<std::int64_t>(element) + 1) % length <= 1;
          return (spec.reduction == min ? -1 : 1) * (is_end ? 8 + 4 * row + element % 2 : random.between(1, 4));
        });
        ASSERT_TRUE(problem.run({.kernel = on_gpu() ? "sm80_reduce" : ""}));
      }
    }
  }
}

TEST_F(Reduce, TheDirectKernelComparesMoreTermsThanItWouldAdd) {
  constexpr std::int64_t length = 512 * 256 + 7;
  for (const Reduction reduction : {max, argmax}) {
    ReduceCase problem({s8, {2, length}, Dims{1}, reduction},
                       [&](std::size_t element) { return element % length == length - 3 ? 100 : element % 50; });
    ASSERT_TRUE(problem.run({.kernel = on_gpu() ? "sm80_reduce_direct" : ""}));
  }
}

TEST_F(Reduce, EveryEntryFindsIndicesAmongFewOrManyLanes) {
  for (const std::int64_t length : {1, 3, 5, 17, 130, 2500, 9001}) {
    for (const std::int64_t axis : {0, 1}) {
      Random random(length);
      const Dims shape = axis == 0 ? Dims{length, 9} : Dims{9, length};
      ReduceCase problem({s8, shape, Dims{axis}, argmin}, [&](std::size_t) { return random.between(-128, 127); });
      ASSERT_TRUE(problem.run_everywhere());
    }
  }
}

TEST_F(Reduce, TheFirstOfAFewTiesIsFoundInALongAxisThatRunsEitherWay) {
  constexpr std::int64_t length = 20'011, outputs = 3;
  for (const DType type : {u8, bf16, s32, f64}) {
    for (const Dims& strides : {Dims{length, 1}, Dims{length, -1}, Dims{1, outputs}, Dims{1, -outputs}}) {
      Random random(size_of(type));
      ReduceCase problem(
          {.type = type, .shape = {outputs, length}, .axes = Dims{1}, .reduction = argmax, .x_placement = {strides}},
          [&](std::size_t element) { return element % length > length / 2 && random.one_in(20); });
      ASSERT_TRUE(problem.run_everywhere());
    }
  }
}

TEST_F(Reduce, ManyOutputsOfFewTermsInEitherOrder) {
  const std::int64_t rows = simulated() ? 53 : 901, columns = 83;
  for (const std::int64_t terms : {1, 2, 3}) {
    for (const bool transposed : {false, true}) {
      for (const auto& [type, reduction] : {std::pair{s8, argmax}, {f16, min}, {f64, sum}}) {
        ReduceSpec spec{type, {terms, 2, rows, columns}, Dims{0}, reduction};
        if (transposed) spec.x_placement.strides = Dims{-2 * rows * columns, rows * columns, 1, rows};
        if (reduction == sum) spec.c = Addend::separate;
        Random random(terms);
        ReduceCase problem(spec, [&](std::size_t) { return random.between(-99, 99); });
        ASSERT_TRUE(problem.run({.kernel = on_gpu() ? "sm80_reduce_direct" : ""}));
      }
    }
  }
}

TEST_F(Reduce, OnAGpuASmallProblemIsTakenByElementsAndALargeOneByVectors) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU has one kind of entry";
  const auto chosen = [&](std::int64_t length) {
    const Buffer x(device(), static_cast<std::size_t>(length) * sizeof(float));
    const Buffer out(device(), sizeof(std::int64_t));
    return reduce_candidates({x.data(), f32, {length}, device()}, argmax, {out.data(), s64, {}, device()}).front().name;
  };
  EXPECT_EQ(chosen(1000), "sm80_reduce_direct");
  EXPECT_EQ(chosen(1 << 22), "sm80_reduce");
}

TEST_F(Reduce, CommonLayoutsGiveTheSameBitsOnRepeatsAndWithAnyThreads) {
  const std::int64_t scale = simulated() ? 1 : 16;
  const std::vector<std::pair<Dims, Dims>> problems{
      {{65536 * scale}, {0}},           {{64 * scale, 1024}, {1}},
      {{64 * scale, 1024}, {0}},        {{2048 * scale, 16}, {1}},
      {{4096 * scale, 16}, {0}},        {{16, 4096 * scale}, {1}},
      {{16, 2048 * scale}, {0}},        {{4099 * scale + 5, 3}, {0}},
      {{3, 4099 * scale + 5}, {1}},     {{4, 2 * scale, 64, 64}, {0, 2, 3}},
      {{4, 2 * scale, 32, 256}, {1, 2}}};
  for (const auto& [shape, axes] : problems) {
    for (const DType type : {f32, bf16}) {
      Random random(2);
      ReduceCase problem({type, shape, axes, sum, f32}, [&](std::size_t) { return random.uniform(0, 1); });
      ASSERT_TRUE(problem.run({.max_threads = 1}));
      const std::vector<std::byte> first = problem.out.bytes();
      for (int threads = simulated() ? 4 : 2; threads <= 4; ++threads) {
        ASSERT_TRUE(problem.run({.max_threads = threads}));
        ASSERT_TRUE(problem.out.bytes() == first) << to_string(shape) << " with " << threads << " threads";
      }
      if (on_gpu()) continue;
      ASSERT_TRUE(problem.run({.kernel = "cpu_reduce_portable"}));
      ASSERT_TRUE(problem.out.bytes() == first) << to_string(shape) << " on the portable vector unit";
    }
  }
}

}  // namespace
}  // namespace estoc::test
