// Random routers, types and layouts, against sorts in FP64.
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "support/draw.hpp"
#include "support/entries.hpp"

namespace estoc::test {
namespace {

using Values = std::vector<double>;

struct ExpectedToken {
  std::vector<std::int64_t> ids;
  Values weights;
  double margin = 1;  // The least gap on which the choice depends.

  ExpectedToken(const Values& logits, const Values& bias, std::int64_t k, const RouteOptions& options) {
    Values scores;
    const bool softmax = options.score == RouteScore::softmax;
    for (const double logit : logits) scores.push_back(softmax ? std::exp(logit) : 1 / (1 + std::exp(-logit)));
    const double total = softmax ? std::accumulate(scores.begin(), scores.end(), 0.0) : 1;
    for (double& score : scores) score /= total;
    Values keys = logits;
    for (std::size_t expert = 0; expert < bias.size(); ++expert) keys[expert] = scores[expert] + bias[expert];
    if (options.groups) keys = of_kept_groups(keys, *options.groups, !bias.empty());

    ids = best(keys, k);
    double sum = 0;
    for (const std::int64_t id : ids) sum += scores[id];
    for (const std::int64_t id : ids) weights.push_back(options.scale * scores[id] / (options.normalize ? sum : 1));
  }

 private:
  std::vector<std::int64_t> best(const Values& keys, std::int64_t wanted) {
    std::vector<std::int64_t> order(keys.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](auto one, auto other) { return keys[one] > keys[other]; });
    for (std::int64_t place = 0; place < wanted && place + 1 < std::ssize(keys); ++place) {
      margin = std::min(margin, keys[order[place]] - keys[order[place + 1]]);
    }
    order.resize(wanted);
    return order;
  }

  Values of_kept_groups(const Values& keys, std::array<std::int64_t, 2> groups, bool adds_two) {
    const std::int64_t size = std::ssize(keys) / groups[0];
    Values of_groups;
    for (auto first = keys.begin(); first != keys.end(); first += size) {
      Values members(first, first + size);
      std::ranges::sort(members, std::greater());
      of_groups.push_back(members[0] + (adds_two && size > 1 ? members[1] : 0));
    }
    Values kept(keys.size(), -1e9);
    for (const std::int64_t group : best(of_groups, groups[1])) {
      std::copy_n(keys.begin() + group * size, size, kept.begin() + group * size);
    }
    return kept;
  }
};

struct DrawnRouter {
  std::int64_t tokens;
  std::int64_t experts;
  std::int64_t k;
  bool biased;
  RouteOptions options;

  DrawnRouter(Random& random, const std::string& kernel)
      : tokens(random.one_in(8) && !simulated() ? 300 : random.between(1, 9)), biased(random.one_in(2)) {
    const auto groups = random.pick<std::int64_t>({1, 1, 1, 2, 3, 8, 8, 40});
    const auto size = random.pick<std::int64_t>({1, 2, 5, 20, 32, groups > 8 ? 3 : random.between(1, 800 / groups)});
    const std::int64_t kept = random.between(1, groups);
    experts = groups * size;
    k = random.between(1, std::min<std::int64_t>(kept * size, random.one_in(5) ? (biased ? 40 : 100) : 8));
    options = {.score = random.pick({RouteScore::softmax, RouteScore::sigmoid}),
               .normalize = random.one_in(2),
               .scale = random.pick({1.0, 2.5}),
               .kernel = kernel,
               .max_threads = random.pick({0, 1, 3}),
               .max_sms = random.pick({0, 0, 1, 2})};
    if (groups > 1 || random.one_in(4)) options.groups = {groups, kept};
  }
};

Array any_scores(Random& random, const Dims& shape) {
  const DType type = random.pick({DType::f32, DType::f16, DType::bf16});
  return {type, shape, any_output_storage(random)};
}

Array any_ids(Random& random, const Dims& shape) {
  const DType type = random.pick({DType::s32, DType::s64});
  return {type, shape, any_output_storage(random)};
}

/// Sets a row of the host's copy, and returns it as its type has rounded it.
Values set_row(Array& array, std::int64_t row, const std::function<double()>& draw) {
  Values values;
  for (std::int64_t column = 0; column < array.columns(); ++column) {
    array.set({0, row, column}, draw());
    values.push_back(array.get({0, row, column}));
  }
  return values;
}

class RandomRoutes : public DeviceTest, public testing::WithParamInterface<std::string> {};

TEST_P(RandomRoutes, AgreeWithASort) {
  for (const std::int64_t number : fuzz_cases(simulated() ? 80 : 300)) {
    SCOPED_TRACE(testing::Message() << "case " << number);
    Random random(number);
    const DrawnRouter drawn(random, GetParam());
    RouteOptions options = drawn.options;
    Array logits = any_scores(random, {drawn.tokens, drawn.experts});
    Array bias = any_scores(random, {drawn.experts});
    const Values offsets = drawn.biased ? set_row(bias, 0, [&] { return random.uniform(-0.2, 0.2); }) : Values();
    if (drawn.biased) options.bias = bias.view();

    // Logits are compared exactly, so they may tie often. Biased scores are rounded, so those must lie apart.
    const bool coarse = !drawn.biased && random.one_in(2);
    const auto draw = [&] { return coarse ? std::round(random.uniform(-4, 4)) : random.uniform(-4, 4); };
    std::vector<ExpectedToken> expected;
    for (int attempt = 0; std::ssize(expected) < drawn.tokens; ++attempt) {
      ASSERT_LT(attempt, 100 * drawn.tokens);
      const ExpectedToken token(set_row(logits, std::ssize(expected), draw), offsets, drawn.k, options);
      if (!drawn.biased || token.margin > 2e-6) expected.push_back(token);
    }
    logits.upload();
    bias.upload();

    Array ids = any_ids(random, {drawn.tokens, drawn.k});
    Array weights = any_scores(random, {drawn.tokens, drawn.k});
    route(logits.view(), ids.view(), weights.view(), options);
    ASSERT_TRUE(holds(ids, [&](Index at) { return static_cast<double>(expected[at.row].ids[at.column]); }));
    // An FP32 sum of n positive terms errs by about sqrt(n) roundings, and an exponential by its argument's.
    const double error = GetParam().starts_with("reference")
                             ? 1e-12
                             : 0x1p-24 * (20 + 2 * std::sqrt(static_cast<double>(drawn.experts)));
    ASSERT_TRUE(holds_within(weights, [&](Index at) {
      const double weight = expected[at.row].weights[at.column];
      return Interval{weight * (1 - error), weight * (1 + error)};
    }));
  }
}

TEST_P(RandomRoutes, GiveDistinctExpertsWhateverTheLogitsHold) {
  using Limits = std::numeric_limits<double>;
  for (const std::int64_t number : fuzz_cases(simulated() ? 30 : 100)) {
    SCOPED_TRACE(testing::Message() << "case " << number);
    Random random(number);
    const DrawnRouter drawn(random, GetParam());
    RouteOptions options = drawn.options;
    const auto hostile = [&] {
      return random.pick(
          {Limits::quiet_NaN(), -Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(), 3e38, 0.0});
    };
    const double usual = hostile();
    const int rarity = random.pick({1, 10, 1000});
    Array logits = any_scores(random, {drawn.tokens, drawn.experts});
    Array bias = any_scores(random, {drawn.experts});
    for (Array* input : {&logits, &bias}) input->fill([&](Index) { return random.one_in(rarity) ? hostile() : usual; });
    if (drawn.biased) options.bias = bias.view();

    Array ids = any_ids(random, {drawn.tokens, drawn.k});
    Array weights = any_scores(random, {drawn.tokens, drawn.k});
    route(logits.view(), ids.view(), weights.view(), options);
    const Interval any_expert{0, static_cast<double>(drawn.experts - 1)};
    const Interval any_weight{0, options.scale * (1 + 1e-6), true};
    ASSERT_TRUE(holds_within(ids, [&](Index) { return any_expert; }));
    ASSERT_TRUE(holds_within(weights, [&](Index) { return any_weight; }));
    std::set<std::pair<std::int64_t, double>> choices;
    ids.for_each([&](Index at) { choices.emplace(at.row, ids.get(at)); });
    ASSERT_EQ(std::ssize(choices), ids.size());
  }
}

INSTANTIATE_TEST_SUITE_P(Each, RandomRoutes, testing::ValuesIn(entries_for("route")), name_of_test);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RandomRoutes);

}  // namespace
}  // namespace estoc::test
