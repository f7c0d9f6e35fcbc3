// Routings that can be worked out by hand, on each kernel.
#include <cmath>
#include <limits>
#include <numeric>

#include "support/array.hpp"
#include "support/entries.hpp"

namespace estoc::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Array filled(const Dims& shape, const std::vector<double>& values) {
  Array array(DType::f32, shape);
  array.fill([&](Index at) { return values[at.column]; });
  return array;
}

class RouteCases : public DeviceTest, public testing::WithParamInterface<std::string> {
 protected:
  struct Token {
    std::vector<double> logits;
    std::vector<double> bias{};
  };

  static testing::AssertionResult gives(const Token& token, RouteOptions options, const std::vector<int>& experts,
                                        const std::vector<double>& scores) {
    const Array logits = filled({1, std::ssize(token.logits)}, token.logits);
    const Array bias = filled({std::ssize(token.bias)}, token.bias);
    Array ids(DType::s32, {1, std::ssize(experts)});
    Array weights(DType::f32, {1, std::ssize(experts)});
    options.kernel = GetParam();
    if (!token.bias.empty()) options.bias = bias.view();
    route(logits.view(), ids.view(), weights.view(), options);
    if (auto right = holds(ids, [&](Index at) { return experts[at.column]; }); !right) return right << " (ids)";
    return holds_within(weights, [&](Index at) {
      return Interval{scores[at.column] * (1 - 1e-6), scores[at.column] * (1 + 1e-6)};
    });
  }
};

TEST_P(RouteCases, SoftmaxIsOverAllTheExpertsUnlessNormalized) {
  const Token token{{std::log(1), std::log(4), std::log(2), std::log(3)}};
  EXPECT_TRUE(gives(token, {.normalize = false}, {1, 3}, {0.4, 0.3}));
  EXPECT_TRUE(gives(token, {}, {1, 3}, {4.0 / 7, 3.0 / 7}));
  EXPECT_TRUE(gives(token, {.scale = 7}, {1, 3}, {4, 3}));
}

TEST_P(RouteCases, TiesGoToTheLowerIndex) {
  EXPECT_TRUE(gives({std::vector<double>(70, 1)}, {}, {0, 1, 2, 3}, {0.25, 0.25, 0.25, 0.25}));
  EXPECT_TRUE(gives({{-1, -0.0, 0.0, -0.0}}, {}, {1, 2}, {0.5, 0.5}));
  EXPECT_TRUE(gives({{0, 0, 0, 0}, {0, 1, 0, 1}}, {.score = RouteScore::sigmoid}, {1, 3}, {0.5, 0.5}));
  EXPECT_TRUE(gives({{0, 0, 5, 0, 0, 5, 5, 0}}, {.groups = {{4, 2}}}, {2, 5}, {0.5, 0.5}));
}

TEST_P(RouteCases, SaturatedScoresDoNotTie) {
  EXPECT_TRUE(gives({{100, 300, 200}}, {.score = RouteScore::sigmoid, .normalize = false}, {1, 2}, {1, 1}));
  EXPECT_TRUE(gives({{-3000, -2000, 0}}, {}, {2, 1}, {1, 0}));
}

TEST_P(RouteCases, TheBiasChoosesButDoesNotWeigh) {
  const Token token{{std::log(3), 0, -std::log(3)}, {0, -1, 1}};
  EXPECT_TRUE(gives(token, {.score = RouteScore::sigmoid, .normalize = false}, {2, 0}, {0.25, 0.75}));
  EXPECT_TRUE(gives({{0, -2000, -2000}, {-5, 0, 0}}, {}, {1, 2}, {0.5, 0.5}));
}

TEST_P(RouteCases, AGroupCountsItsBestScoreOrWithABiasItsTwoBest) {
  const std::vector<double> logits{infinity, -infinity, std::log(3), std::log(3)};
  const RouteOptions options{.score = RouteScore::sigmoid, .normalize = false, .groups = {{2, 1}}};
  EXPECT_TRUE(gives({logits}, options, {0, 1}, {1, 0}));
  EXPECT_TRUE(gives({logits, {0, 0, 0, 0}}, options, {2, 3}, {0.75, 0.75}));
  // An expert that is left out loses even to biased scores far below zero.
  EXPECT_TRUE(gives({logits, {-9, -9, -9, -9}}, options, {2, 3}, {0.75, 0.75}));
}

TEST_P(RouteCases, MaskedExpertsComeLastAndWeighNothing) {
  EXPECT_TRUE(gives({{-infinity, -infinity, 2, -infinity}}, {}, {2, 0, 1}, {1, 0, 0}));
  EXPECT_TRUE(gives({{-infinity, -infinity}}, {.score = RouteScore::sigmoid}, {0, 1}, {0, 0}));
}

TEST_P(RouteCases, NanIsChosenFirstAndReachesTheWeights) {
  const Token token{{infinity, -not_a_number, 0, not_a_number}};
  const std::vector<double> spoiled(3, not_a_number);
  EXPECT_TRUE(gives(token, {}, {1, 3, 0}, spoiled));
  EXPECT_TRUE(gives(token, {.score = RouteScore::sigmoid, .normalize = false}, {1, 3, 0}, {spoiled[0], spoiled[0], 1}));
  EXPECT_TRUE(gives({{0, 0, 0, not_a_number}, {0, 0, 0, 0}}, {}, {0, 1, 2}, spoiled));
  EXPECT_TRUE(gives({{9, 9, 0, not_a_number}}, {.groups = {{2, 1}}}, {3, 2}, spoiled));
  EXPECT_TRUE(gives({std::vector<double>(40, -infinity)}, {}, {0, 1, 2}, spoiled));
}

TEST_P(RouteCases, TakesTheMostExpertsAndGroups) {
  Token token{std::vector<double>(most_experts)};
  token.logits.back() = token.logits[4099] = 1;
  const RouteOptions options{.score = RouteScore::sigmoid, .normalize = false, .groups = {{1024, 2}}};
  const double score = 1 / (1 + std::exp(-1));
  EXPECT_TRUE(gives(token, options, {4099, most_experts - 1, 4096}, {score, score, 0.5}));
  if (simulated()) return;
  std::vector<int> all(most_experts - 8);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_TRUE(gives({std::vector<double>(most_experts)}, {.normalize = false, .groups = {{1024, 1023}}}, all,
                    std::vector<double>(all.size(), 1.0 / most_experts)));
}

INSTANTIATE_TEST_SUITE_P(Each, RouteCases, testing::ValuesIn(entries_for("route")), name_of_test);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RouteCases);

}  // namespace
}  // namespace estoc::test
