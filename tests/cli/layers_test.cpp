// The benchmark's expert layers: their routings, their loads, and their check, given calls that go wrong on purpose.
#include <gmock/gmock.h>

#include <estoc/moe.hpp>
#include <numeric>
#include <set>

#include "bench/formats.hpp"
#include "bench/moe_operands.hpp"

namespace estoc::cli {
namespace {

using testing::HasSubstr;

TEST(Routings, GiveEachTokenDistinctExpertsAndReachExactlyTheBusyOnes) {
  // Redrawing would never end for the last three.
  for (const MoeShape& shape :
       {MoeShape{1, 128, 8, 1, 1, 8}, MoeShape{16, 128, 8, 1, 1, 78}, MoeShape{16, 32, 4, 1, 1, 31},
        MoeShape{16, 128, 8, 1, 1, 128}, MoeShape{500, 128, 8, 1, 1, 9}, MoeShape{50, 64, 4, 1, 1, 4}}) {
    SCOPED_TRACE(shape.name());
    const auto [ids, weights] = random_routing(shape, 1);
    ASSERT_EQ(std::ssize(ids), shape.tokens * shape.k);
    const std::set<int> busy(ids.begin(), ids.end());
    EXPECT_EQ(std::ssize(busy), shape.busy);
    EXPECT_TRUE(*busy.begin() >= 0 && *busy.rbegin() < shape.experts);
    for (std::int64_t first = 0; first < std::ssize(ids); first += shape.k) {
      EXPECT_EQ(std::ssize(std::set<int>(&ids[first], &ids[first] + shape.k)), shape.k);
      EXPECT_NEAR(std::accumulate(&weights[first], &weights[first] + shape.k, 0.0), 1, 1e-6);
    }
    EXPECT_EQ(random_routing(shape, 1).ids, ids);
    EXPECT_NE(random_routing(shape, 2).ids, ids);
  }
}

class Layers : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override {
    if (GetParam().kind == Device::Kind::cuda && gpu_count() == 0) GTEST_SKIP() << "there is no GPU";
    device_ = make_bench_device(GetParam());
  }

  /// Why the check fails after the library's call on what `before` makes of the operands, and then `after`.
  std::string failure(const GemmShape& form, const std::function<void(MoeCopy&, MoeOptions&)>& before,
                      const std::function<void(const View& y)>& after = {}) {
    device_->give_back_all();
    const MoeOperands operands(*device_, {100, 4, 2, 256, 256, 4, form}, 1);
    Provider provider;
    operands.judge(provider);
    provider.poison();
    MoeCopy given = operands[0];
    MoeOptions options{.stream = device_->stream()};
    if (before) before(given, options);
    moe(given.x, given.gate_up.operand(), given.down.operand(), given.ids, given.weights, given.y.view(), options);
    if (after) after(given.y.view());
    return provider.check().failure;
  }

  std::unique_ptr<BenchDevice> device_;
};

TEST_P(Layers, AMissingSlotAWrongExpertOrAWrongGateIsCaught) {
  const auto one_slot = [](MoeCopy& given, MoeOptions& /*options*/) {
    given.ids = given.ids.slice(1, 0, 1);
    given.weights = given.weights.slice(1, 0, 1);
  };
  for (const GemmShape& form :
       {GemmShape{.type = DType::bf16}, GemmShape{.type = DType::e4m3}, format_named("mxfp4").form}) {
    EXPECT_EQ(failure(form, {}), "");
    EXPECT_THAT(failure(form, one_slot), HasSubstr("elements are wrong"));
    EXPECT_THAT(failure(form, [](MoeCopy&, MoeOptions& options) { options.first_expert = 1; }),
                HasSubstr("in token 0,"));
    EXPECT_THAT(failure(form, [](MoeCopy&, MoeOptions& options) { options.activation = Activation::geglu; }),
                HasSubstr("elements are wrong"));
  }
}

TEST_P(Layers, AnUnwrittenElementIsCaughtInAnyToken) {
  const auto failure_in = [&](std::int64_t token) {
    return failure({.type = DType::bf16}, {},
                   [&](const View& y) { device_->poison(y.slice(0, token, token + 1).data(), 2); });
  };
  EXPECT_THAT(failure_in(99), HasSubstr("in token 99, 1 of 256 elements are wrong"));
  EXPECT_THAT(failure_in(2), HasSubstr("need only be finite, 1 of 25600 elements are wrong"));
}

TEST_P(Layers, OnlyBusyExpertsCountAndEachCopyHasItsOwnRouting) {
  const MoeOperands operands(*device_, {2, 6, 2, 1024, 512, 4, {.type = DType::bf16}},
                             device_->on_gpu() ? std::nullopt : std::optional(2));
  constexpr double weights = 4 * 3 * 1024 * 512 * 2;
  EXPECT_EQ(operands.load().bytes, weights + 2 * 2 * 1024 * 2 + 4 * 8);
  EXPECT_EQ(operands.load().operations, 4 * 6 * 1024 * 512);
  ASSERT_EQ(operands.load().copies, device_->on_gpu() ? std::ceil(200e6 / weights) : 2);
  std::set<std::array<std::int32_t, 4>> routings;
  for (int copy = 0; copy < operands.load().copies; ++copy) {
    std::array<std::int32_t, 4> ids{};
    device_->copy_to_host(ids.data(), operands[copy].ids.data(), sizeof(ids));
    routings.insert(ids);
  }
  EXPECT_GE(std::ssize(routings), std::max(operands.load().copies - 2, 2));
}

INSTANTIATE_TEST_SUITE_P(On, Layers, testing::Values(Device::cpu(), Device::cuda()),
                         [](const auto& instance) { return instance.index == 0 ? "cpu" : "cuda"; });

}  // namespace
}  // namespace estoc::cli
