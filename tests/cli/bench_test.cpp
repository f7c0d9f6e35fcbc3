// The benchmark's own checks, given providers that go wrong on purpose.
#include <gmock/gmock.h>

#include <estoc/grouped_gemm.hpp>
#include <estoc/quantize.hpp>
#include <set>

#include "bench/formats.hpp"
#include "bench/gemm_operands.hpp"
#include "bench/named_case.hpp"
#include "bench/peers.hpp"
#include "bench/suites.hpp"
#include "bench/weights.hpp"
#include "bench_device/reference_product.hpp"

namespace estoc::cli {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class Checks : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override {
    if (GetParam().kind == Device::Kind::cuda && gpu_count() == 0) GTEST_SKIP() << "there is no GPU";
    device_ = make_bench_device(GetParam());
  }

  void multiply(Operand a, Operand b, const View& d) { gemm(a, b, d, {.stream = device_->stream()}); }

  /// Why the check fails when `compute` stands in for the GEMM; empty if it passes.
  std::string failure(const GemmShape& shape, const std::function<void(const GemmCopy&)>& compute) {
    return failure(shape, [&](const GemmOperands& operands) { compute(operands[0]); });
  }

  std::string failure(const GemmShape& shape, const std::function<void(const GemmOperands&)>& compute) {
    device_->give_back_all();
    const GemmOperands operands(*device_, shape, 1);
    Provider provider;
    operands.judge(provider);
    provider.poison();
    compute(operands);
    return provider.check().failure;
  }

  /// The same, of the library's own call after `spoil` has changed its options.
  std::string failure_with(const GemmShape& shape, const std::function<void(GemmOptions&)>& spoil) {
    return failure(shape, [&](const GemmOperands& operands) {
      GemmOptions options = operands.options(0, {.stream = device_->stream()});
      spoil(options);
      gemm(operands[0].a.operand(), operands[0].b.operand(), operands[0].d.matrix().operand(), options);
    });
  }

  /// The same, of a grouped call that is given other sizes than the shape's.
  std::string failure_with_sizes(const GemmShape& shape, const std::vector<std::int64_t>& sizes) {
    return failure(shape, [&](const GemmOperands& operands) {
      const Groups groups = upload_groups(*device_, {shape.groups.value().kind, sizes}, shape.m);
      grouped_gemm(operands[0].a.operand(), operands[0].b.operand(), operands[0].d.view(), groups,
                   {.stream = device_->stream()});
    });
  }

  template <class T>
  std::vector<T> fetch(const void* from, std::size_t count) {
    std::vector<T> values(count);
    device_->copy_to_host(values.data(), from, count * sizeof(T));
    return values;
  }

  template <class T>
  T* upload(const std::vector<T>& values, void* to = nullptr) {
    if (to == nullptr) to = device_->take_array<T>(std::ssize(values));
    device_->copy(to, values.data(), values.size() * sizeof(T));
    device_->wait();
    return static_cast<T*>(to);
  }

  std::unique_ptr<BenchDevice> device_;
  const GemmShape deep_{8, 128, 16384, DType::e4m3};
};

TEST_P(Checks, ARightProductPassesInEveryType) {
  for (const DType type :
       {DType::f64, DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::e5m2, DType::s8, DType::u8}) {
    const auto right = [&](const GemmCopy& copy) { multiply(copy.a.operand(), copy.b.operand(), copy.d.view()); };
    EXPECT_EQ(failure({5, 130, 300, type}, right), "") << name_of(type);
    EXPECT_EQ(failure({8, 128, 16384, type}, right), "") << name_of(type);
  }
}

TEST_P(Checks, OneMissingBlockOfKIsCaught) {
  EXPECT_THAT(failure(deep_,
                      [&](const GemmCopy& copy) {
                        multiply(copy.a.scaled->slice(1, 128, deep_.k), copy.b.scaled->slice(0, 128, deep_.k),
                                 copy.d.view());
                      }),
              HasSubstr("elements are wrong"));
  EXPECT_THAT(failure({8, 128, 16384, DType::bf16},
                      [&](const GemmCopy& copy) {
                        multiply(copy.a.data.slice(1, 16, deep_.k), copy.b.data.slice(0, 16, deep_.k), copy.d.view());
                      }),
              HasSubstr("elements are wrong"));
}

TEST_P(Checks, AFewMissingTermsOfAVeryLongSumAreCaught) {
  const GemmShape shape{3, 3, 1'000'000, DType::f32};
  const auto skipping = [&](std::int64_t terms) {
    return failure(shape, [&](const GemmCopy& copy) {
      multiply(copy.a.data.slice(1, terms, shape.k), copy.b.data.slice(0, terms, shape.k), copy.d.view());
    });
  };
  EXPECT_EQ(skipping(0), "");
  EXPECT_THAT(skipping(64), HasSubstr("elements are wrong"));
}

TEST_P(Checks, ALongKIsSummedInSlicesThatLeaveNothingOut) {
  // Integers must be exact, and f64 nearly so. The sums of u8 wrap.
  for (const DType type : {DType::u8, DType::f64, DType::bf16}) {
    for (const std::int64_t k : {32768, 300'007}) {
      GemmShape shape{.m = 2, .n = 3, .k = k, .type = type, .batches = k % 2 + 1};
      shape.a.k_major = k % 2 == 0;
      const auto right = [&](const GemmCopy& copy) { multiply(copy.a.operand(), copy.b.operand(), copy.d.view()); };
      EXPECT_EQ(failure(shape, right), "") << name_of(type) << ' ' << k;
    }
  }
}

TEST_P(Checks, AMissingSliceOfAVeryLongSumOfNarrowTypesIsCaught) {
  const GemmShape shape{4, 4, 1'000'000, DType::bf16};
  EXPECT_THAT(failure(shape,
                      [&](const GemmCopy& copy) {
                        multiply(copy.a.data.slice(1, 1024, shape.k), copy.b.data.slice(0, 1024, shape.k),
                                 copy.d.view());
                      }),
              HasSubstr("elements are wrong"));
}

TEST_P(Checks, OneWrongElementAmongManyBatchesIsCaught) {
  const GemmShape shape{.m = 2, .n = 3, .k = 4, .batches = 5000};
  EXPECT_THAT(failure(shape,
                      [&](const GemmCopy& copy) {
                        multiply(copy.a.operand(), copy.b.operand(), copy.d.view());
                        float* const element = static_cast<float*>(copy.d.view().data()) + 4321 * 6 + 5;
                        upload<float>({fetch<float>(element, 1)[0] + 0.001F}, element);
                      }),
              AllOf(HasSubstr("1 of 30000 elements"), HasSubstr("[4321,1,2] is")));
}

TEST_P(Checks, IncrementAddsOneToEachValue) {
  float* const values = upload(std::vector<float>(301, 2));
  device_->increment(values, 300);
  std::vector<float> wanted(300, 3);
  wanted.push_back(2);
  EXPECT_EQ(fetch<float>(values, 301), wanted);
}

TEST_P(Checks, OneScaleThatIsATenthOffIsCaught) {
  EXPECT_THAT(failure(deep_,
                      [&](const GemmCopy& copy) {
                        void* const scale = copy.b.scaled->scales.data();
                        upload<float>({fetch<float>(scale, 1)[0] * 1.1F}, scale);
                        multiply(copy.a.operand(), copy.b.operand(), copy.d.view());
                      }),
              HasSubstr("elements are wrong"));
}

TEST_P(Checks, OneUnwrittenElementOrOneStrayByteIsCaught) {
  const auto spoiling = [&](std::ptrdiff_t offset, const std::vector<unsigned char>& bytes) {
    return failure({3, 8, 16, DType::f32}, [&](const GemmCopy& copy) {
      multiply(copy.a.operand(), copy.b.operand(), copy.d.view());
      upload(bytes, static_cast<std::byte*>(copy.d.view().data()) + offset);
    });
  };
  EXPECT_THAT(spoiling(21 * 4, {0xff, 0xff, 0xff, 0xff}), AllOf(HasSubstr("1 of 24 elements"), HasSubstr("[2,5] is")));
  EXPECT_EQ(spoiling(-1, {0}), "it wrote before the output");
  EXPECT_EQ(spoiling(24 * 4, {0}), "it wrote past the output");
}

TEST_P(Checks, AnIntegerThatIsOneOffIsCaught) {
  EXPECT_THAT(failure({3, 8, 4096, DType::u8},
                      [&](const GemmCopy& copy) {
                        multiply(copy.a.operand(), copy.b.operand(), copy.d.view());
                        upload<int>({fetch<int>(copy.d.view().data(), 1)[0] + 1}, copy.d.view().data());
                      }),
              HasSubstr("1 of 24 elements"));
}

TEST_P(Checks, EachPartOfAnEpilogueIsMissedIfLeftOut) {
  const GemmShape shape{.m = 16,
                        .n = 128,
                        .k = 4096,
                        .type = DType::e4m3,
                        .accumulates = true,
                        .bias = true,
                        .activation = Activation::gelu};
  EXPECT_EQ(failure_with(shape, [](GemmOptions& /*options*/) {}), "");
  EXPECT_NE(failure_with(shape, [](GemmOptions& options) { options.c.reset(); }), "");
  EXPECT_NE(failure_with(shape, [](GemmOptions& options) { options.bias.reset(); }), "");
  EXPECT_NE(failure_with(shape, [](GemmOptions& options) { options.alpha *= 1.05; }), "");
  EXPECT_NE(failure_with(shape, [](GemmOptions& options) { options.activation = Activation::relu; }), "");
}

TEST_P(Checks, AnFp8ResultMustHaveTheRightValuesAndUseItsRange) {
  const GemmShape shape{
      .m = 4, .n = 256, .k = 512, .type = DType::bf16, .output = DType::e4m3, .activation = Activation::swiglu};
  EXPECT_EQ(failure_with(shape, [](GemmOptions& /*options*/) {}), "");
  EXPECT_NE(failure_with(shape, [](GemmOptions& options) { options.alpha *= 1.02; }), "");
  const auto zeros_under_huge_scales = [&](const GemmCopy& copy) {
    upload(std::vector<std::uint8_t>(4 * 128), copy.d.view().data());
    upload(std::vector<float>(4, 1e9F), copy.d.matrix().scaled->scales.data());
  };
  EXPECT_THAT(failure(shape, zeros_under_huge_scales),
              HasSubstr("4 of 512 elements are wrong or have too large a scale"));
}

TEST_P(Checks, AGroupThatIsOneRowOffIsCaught) {
  for (const GroupKind kind : {GroupKind::ends, GroupKind::group_ids, GroupKind::counts}) {
    GemmShape shape = GemmShape{16, 32, 128, DType::e4m3}.grouped(kind, {5, 0, 9});
    shape.m += kind == GroupKind::ends ? 2 : 0;
    EXPECT_EQ(failure_with_sizes(shape, {5, 0, 9}), "");
    EXPECT_THAT(failure_with_sizes(shape, {5, 0, 8}), HasSubstr("in group 2, 32 of 288 elements"));
    EXPECT_THAT(failure_with_sizes(shape, {5, 0, 10}), HasSubstr("after group 2, which must not be written"));
    EXPECT_THAT(failure_with_sizes(shape, {6, 0, 8}), HasSubstr(kind == GroupKind::ends ? "group 2" : "after group 0"));
  }
  const GemmShape along_k = GemmShape{8, 16, 0, DType::bf16}.grouped(GroupKind::k_ends, {40, 0, 24});
  EXPECT_EQ(failure_with_sizes(along_k, {40, 0, 24}), "");
  EXPECT_THAT(failure_with_sizes(along_k, {40, 1, 23}), HasSubstr("in group 1"));
}

TEST_P(Checks, InEachFormatARightProductPassesAndAMissingGroupIsCaught) {
  for (const Format& format : formats()) {
    SCOPED_TRACE(format.name);
    const GemmShape shape = format.sized(8, 32, 4096);
    EXPECT_EQ(failure_with(shape, [](GemmOptions& /*options*/) {}), "");
    EXPECT_EQ(failure_with(format.sized(3, 130, 300, 2), [](GemmOptions& /*options*/) {}), "");
    const auto skipping = [&](const GemmOperands& operands) {
      const auto& [a, b, d] = operands[0];
      gemm(a.slice(1, 128, shape.k).operand(), b.slice(0, 128, shape.k).operand(), d.view(),
           operands.options(0, {.stream = device_->stream()}));
    };
    EXPECT_THAT(failure(shape, skipping), HasSubstr("elements are wrong"));
  }
}

TEST_P(Checks, OneWrongZeroPointIsCaught) {
  const auto spoiling = [&](const GemmCopy& copy) {
    void* const zero = copy.b.scaled->zeros->data();
    upload<std::uint8_t>({static_cast<std::uint8_t>(fetch<std::uint8_t>(zero, 1)[0] + 1)}, zero);
    multiply(copy.a.operand(), *copy.b.scaled, copy.d.view());
  };
  EXPECT_THAT(failure(format_named("u4").sized(8, 32, 4096), spoiling), HasSubstr("elements are wrong"));
}

TEST_P(Checks, ActivationsThatWereNotQuantisedAreCaught) {
  EXPECT_THAT(failure_with(format_named("quantize-a").sized(8, 32, 512),
                           [](GemmOptions& options) { options.quantize_a.reset(); }),
              HasSubstr("elements are wrong"));
}

TEST_P(Checks, WeightsMayBeRoundedOnlyWhereHopperRoundsThem) {
  for (const auto& [name, k, rounding] : {std::tuple{"u4", 4096, 0x1p-8},
                                          {"u4-f16", 4096, 0x1p-11},
                                          {"w8a16", 4096, 0x1p-7},
                                          {"u4", 128, 0},
                                          {"mxfp4", 4096, 0},
                                          {"nvfp4", 4096, 0}}) {
    EXPECT_EQ(rounding_on_hopper(format_named(name).sized(1, 1, k)), rounding) << name;
  }

  const GemmShape shape = format_named("u4").sized(16, 256, 512);
  const auto with_rounded_weights = [&](const GemmCopy& copy) {
    const View rounded(device_->take_array<bf16>(shape.k * shape.n), DType::bf16, {shape.k, shape.n}, device_->id());
    dequantize(*copy.b.scaled, rounded, {.stream = device_->stream()});
    multiply(copy.a.operand(), rounded, copy.d.view());
  };
  const bool on_hopper = device_->on_gpu() && gpu_info().compute_capability == 90;
  EXPECT_EQ(failure(shape, with_rounded_weights).empty(), on_hopper);

  // Hopper's bound, which any device can try.
  const GemmOperands operands(*device_, shape, 1);
  const GemmCopy& copy = operands[0];
  const Verifier verifier(*device_, copy.a.operand(), reference_values(*device_, *copy.b.scaled),
                          Inputs::independent_with_mean_zero, {}, rounding_on_hopper(shape));
  with_rounded_weights(copy);
  EXPECT_EQ(verifier.check(copy.d.view()).failure, "");
  gemm(copy.a.operand(), copy.b.operand(), copy.d.view(), {.alpha = 1.04, .stream = device_->stream()});
  EXPECT_THAT(verifier.check(copy.d.view()).failure, HasSubstr("elements are wrong"));
}

TEST_P(Checks, SparseWeightsKeepTheLargerHalfOfEachFour) {
  const GemmShape shape = format_named("sparse-bf16").sized(1, 16, 64);
  const auto dense = fetch<bf16>(random_inputs(*device_, shape.stored_b(), 1, 1)[0].data.data(), 16 * 64);
  const auto pruned = fetch<bf16>(Weights(*device_, shape, 1).values().data.data(), dense.size());
  const auto magnitudes = [](const std::vector<bf16>& values, std::size_t first) {
    std::array<float, 4> four{};
    for (std::size_t i = 0; i < four.size(); ++i) four[i] = std::abs(static_cast<float>(values[first + i]));
    std::sort(four.begin(), four.end());
    return four;
  };
  for (std::size_t first = 0; first < dense.size(); first += 4) {
    const std::array before = magnitudes(dense, first);
    EXPECT_THAT(magnitudes(pruned, first), ElementsAre(0, 0, before[2], before[3]));
  }
}

TEST_P(Checks, PreparedWeightsRotateOverCopiesThatEachGiveTheProduct) {
  for (const char* name : {"u4", "sparse-bf16"}) {
    const GemmOperands operands(*device_, format_named(name).sized(2, 16, 256));
    std::set<void*> addresses;
    for (int index = 0; index < operands.copies(); ++index) {
      const auto& [a, b, d] = operands[index];
      addresses.insert(b.operand().data().data());
      multiply(a.operand(), b.operand(), d.view());
      EXPECT_EQ(operands.check()(d.matrix()).failure, "") << name;
    }
    EXPECT_EQ(addresses.size(), 64) << name;
  }
}

TEST_P(Checks, TheReferenceReductionGivesKnownResults) {
  Fold fold{.data = upload<float>({1, -4, 2, 2, -3, /**/ 5, 5, -1, -1, 2}),
            .lanes = 3,
            .scratch = device_->take_array<Fold::Part>(6),
            .results = device_->take_array<double>(2),
            .magnitudes = device_->take_array<double>(2)};
  fold.kept.push_back(2, 5);
  fold.reduced.push_back(5, 1);
  using enum Reduction;
  for (const auto& [reduction, first, second] : {std::tuple{mean, -0.4, 2.0},
                                                 {prod, 48, 50},
                                                 {min, -4, -1},
                                                 {max, 2, 5},
                                                 {absmax, 4, 5},
                                                 {sumsq, 34, 56},
                                                 {argmin, 1, 2},
                                                 {argmax, 2, 0},
                                                 {sum, -2, 10}}) {
    fold.reduction = reduction;
    device_->fold(fold);
    EXPECT_THAT(fetch<double>(fold.results, 2), ElementsAre(first, second)) << static_cast<int>(reduction);
  }
  EXPECT_THAT(fetch<double>(fold.magnitudes, 2), ElementsAre(12, 14));
}

/// Each provider of each case must pass its check after one call, and fail it before.
class SmallSuites : public Checks {
 protected:
  /// Returns the providers' names.
  std::set<std::string> run(const std::vector<Case>& cases, const ProviderOptions& asked = {}) {
    std::set<std::string> names;
    for (const Case& member : cases) {
      device_->give_back_all();
      for (const Provider& provider : member.prepare(*device_, asked).providers) {
        SCOPED_TRACE(member.name + " by " + provider.name);
        names.insert(provider.role == Role::candidate ? "a candidate" : provider.name);
        if (!provider.refusal.empty() || provider.name == "plain-read") continue;
        if (provider.poison) {
          provider.poison();
          EXPECT_NE(provider.check().failure, "");
        }
        provider.call(0);
        EXPECT_EQ(provider.check().failure, "");
      }
    }
    return names;
  }
};

TEST_P(SmallSuites, Coverage) {
  EXPECT_THAT(run(coverage_cases(160)),
              ElementsAre("estoc", "estoc-1x128x128", "estoc-plain", "estoc-sm80", "estoc-unfused"));
}

TEST_P(SmallSuites, EvenExperts) {
  const std::array layers{Layer{16, 16}};
  EXPECT_THAT(run(contiguous_expert_cases(layers)), ElementsAre("estoc", "estoc-group-ids"));
  EXPECT_THAT(run(masked_expert_cases(layers), {.sweep = parse_pattern("", ""), .within = 1.5}),
              ElementsAre("a candidate", "estoc", "estoc-no-hint"));
}

TEST_P(SmallSuites, SkewedExperts) {
  EXPECT_THAT(run(skewed_expert_cases({16, 16})),
              testing::IsSupersetOf({"estoc-all-busy", "estoc-busy-only", "estoc-padded", "estoc-separate"}));
}

TEST_P(SmallSuites, WholeLayersOfEveryTypeAndFormat) {
  std::vector<Case> cases;
  for (const std::string type : {"fp8", "bf16", "f16", "f32"})
    cases.push_back(named_case(type + ":70x3x2x144x16:3", {}));
  for (const Format& format : formats()) cases.push_back(named_case(std::string(format.name) + ":3x8x2x256x128:5", {}));
  EXPECT_THAT(run(cases), ElementsAre("estoc"));
  EXPECT_THAT(run({cases.front()}, {.sweep = parse_pattern("", "")}), ElementsAre("a candidate", "estoc"));
}

TEST_P(SmallSuites, Quantize) { EXPECT_THAT(run(quantize_cases(130, 288)), ElementsAre("estoc")); }

TEST_P(SmallSuites, Reductions) {
  Peers peers(*device_, 1);
  EXPECT_THAT(run(sum_cases(12), {.peers = &peers}), Contains(device_->on_gpu() ? "cub" : "plain-read"));
  EXPECT_THAT(run(other_reduction_cases(90), {.sweep = parse_pattern("", "")}), Contains("estoc"));
}

TEST_P(Checks, InputsAreStandardNormal) {
  std::vector<float> values(100'000);
  std::byte* const data = device_->take(values.size() * sizeof(float));
  device_->fill_normal(data, DType::f32, std::ssize(values), 1, 1);
  device_->copy_to_host(values.data(), data, values.size() * sizeof(float));
  // Four standard errors of each moment.
  for (const auto& [power, moment, error] : {std::tuple{1, 0.0, 0.013}, {2, 1.0, 0.018}, {4, 3.0, 0.124}}) {
    double sum = 0;
    for (const float value : values) sum += std::pow(value, power);
    EXPECT_NEAR(sum / static_cast<double>(values.size()), moment, error);
  }
}

std::string device_name(const testing::TestParamInfo<Device>& instance) { return instance.index == 0 ? "cpu" : "cuda"; }

INSTANTIATE_TEST_SUITE_P(On, Checks, testing::Values(Device::cpu(), Device::cuda()), device_name);
INSTANTIATE_TEST_SUITE_P(On, SmallSuites, testing::Values(Device::cpu(), Device::cuda()), device_name);

TEST(Elements, AnUnknownTypeIsRefused) {
  std::int64_t element = 7;
  EXPECT_EQ(read_element(&element, DType::s64, 0), 7);
  EXPECT_THROW(read_element(&element, DType::u4, 0), Error);
}

}  // namespace
}  // namespace estoc::cli
