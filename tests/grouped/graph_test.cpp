// Grouped calls and lists in CUDA graphs. A call that read its numbers on the host would replay the old ones.
#include <algorithm>

#include "support/gemm_case.hpp"
#include "support/graph.hpp"

namespace estoc::test {
namespace {

using enum DType;
using enum GroupKind;

class GroupedGraph : public DeviceTest {
 protected:
  /// Captures one call, and replays it with each of these numbers.
  static void expect_replays(const GemmSpec& spec, const std::vector<std::vector<std::int32_t>>& replays) {
    const Owned<cudaStream_t> stream = make_stream();
    GemmCase problem(spec);
    GemmOptions options = problem.options();
    options.stream = stream.get();
    const auto graph = capture(stream.get(), [&] { problem.call(options); });
    for (const std::vector<std::int32_t>& numbers : replays) {
      problem.regroup(numbers);
      problem.reset_output();
      replay(graph, stream);
      EXPECT_TRUE(problem.check());
    }
  }
};

const Factors usual_factors[] = {blockwise_factors(), plain_factors(bf16, bf16)};

TEST_F(GroupedGraph, NumbersMayChangeBetweenReplays) {
  for (const Factors& factors : usual_factors) {
    const GemmSpec plain{.m = 24, .n = 72, .k = 144, .factors = factors};
    const GemmSpec fused{.n = 256, .k = 48, .factors = factors, .d_type = e4m3, .activation = Activation::swiglu};
    for (const GemmSpec& spec : {plain, fused}) {
      expect_replays(grouped(spec, counts, {1, 0, 0}, 139), {{140, 3, 0}, {0, 0, 0}, {2, 129, 17}});
      expect_replays(grouped(spec, ends, {1, 0, 0}, 149), {{0, 131, 150}, {0, 0, 0}, {7, 7, 20}});
    }
    expect_replays(grouped(plain, k_ends, {0, 0, 0}, 384), {{128, 128, 384}, {0, 256, 256}});
  }
}

TEST_F(GroupedGraph, PickedRowsMayChangeBetweenReplays) {
  for (const Factors& factors : usual_factors) {
    GemmSpec spec{.n = 72, .k = 144, .factors = factors, .a_rows = {{30}}};
    expect_replays(grouped(spec, ends, {1, 0, 0}, 49), {{0, 31, 50}, {7, 7, 20}});
    spec.d_rows = {60};
    expect_replays(grouped(spec, ends, {1, 0, 0}, 49), {{0, 31, 50}, {7, 7, 20}});
  }
}

TEST_F(GroupedGraph, ARunOfPaddingIdsIsSkipped) {
  for (const Factors& factors : usual_factors) {
    const GemmSpec spec = grouped({.n = 256, .k = 256, .factors = factors}, group_ids, {128, 128}, 128);
    std::vector<std::int32_t> moved(384, -1);
    std::fill_n(moved.begin() + 256, 9, 0);
    expect_replays(spec, {spec.groups->numbers, moved});
  }
}

TEST_F(GroupedGraph, AListOutlivesTheItemsThatDescribedIt) {
  const Owned<cudaStream_t> stream = make_stream();
  std::deque<GemmCase> cases;
  for (std::int64_t item = 0; item < 6; ++item)
    cases.emplace_back(GemmSpec{5 + 9 * item, 40, 144, usual_factors[item % 2]});
  const auto graph = capture(stream.get(), [&] { call_list(cases, {}, stream.get()); });
  for (int turn = 0; turn < 2; ++turn) {
    for (GemmCase& problem : cases) problem.reset_output();
    replay(graph, stream);
    for (GemmCase& problem : cases) EXPECT_TRUE(problem.check());
  }
}

}  // namespace
}  // namespace estoc::test
