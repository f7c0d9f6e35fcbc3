// What only a GPU has: streams, graphs and clusters.
#include <cuda_runtime.h>

#include <array>
#include <string>
#include <vector>

#include <estoc/tile/cuda_check.hpp>

#include "support/errors.hpp"
#include "support/gemm_case.hpp"
#include "support/graph.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

/// Outputs side by side, so that many calls can be queued before any is read.
class Outputs {
 public:
  Outputs(const GemmCase& problem, int count)
      : problem_(problem), elements_(problem.spec.m * problem.spec.n), buffer_(device(), count * elements_ * 4) {
    poison();
  }

  void poison() {
    check_cuda(cudaMemset(buffer_.data(), 0xff, buffer_.size()), "poisoning");
    check_cuda(cudaDeviceSynchronize(), "poisoning");
  }

  void multiply_into(int index, const std::string& kernel, cudaStream_t stream) const {
    const View d(static_cast<float*>(buffer_.data()) + index * elements_, DType::f32,
                 {problem_.spec.m, problem_.spec.n}, device());
    GemmOptions options = problem_.options(kernel);
    options.stream = stream;
    gemm(problem_.a.operand(), problem_.b.operand(), d, options);
  }

  /// Every output has the bits of the problem's own D, which has been checked.
  [[nodiscard]] testing::AssertionResult all_match() const {
    check_cuda(cudaDeviceSynchronize(), "running");
    std::vector<std::uint32_t> words(buffer_.size() / 4);
    buffer_.copy_to_host(words.data(), buffer_.size());
    std::vector<std::uint32_t> expected(elements_);
    for (std::int64_t i = 0; i < elements_; ++i) {
      expected[i] = problem_.d.bits({.row = i / problem_.spec.n, .column = i % problem_.spec.n});
    }
    for (std::size_t i = 0; i < words.size(); ++i) {
      if (words[i] == expected[i % elements_]) continue;
      return testing::AssertionFailure() << "output " << i / elements_ << " differs at element " << i % elements_;
    }
    return testing::AssertionSuccess();
  }

 private:
  const GemmCase& problem_;
  std::int64_t elements_;
  Buffer buffer_;
};

class OnHopper : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (!IsSkipped() && gpu_info().compute_capability != 90) GTEST_SKIP() << "the GPU is not a Hopper";
  }

  /// The cheapest candidate whose name has this ending.
  static std::string schedule_ending(const GemmCase& problem, const std::string& ending) {
    for (const std::string& name : problem.schedules()) {
      if (name.ends_with(ending)) return name;
    }
    throw std::logic_error("no candidate ends in " + ending);
  }
};

TEST_F(OnHopper, RepeatsGiveTheSameBitsEagerlyInAGraphAndOnTwoStreams) {
  const int repeats = simulated() ? 2 : 1000;
  const std::array streams{make_stream(), make_stream()};
  for (const Factors& factors : {blockwise_factors(), plain_factors(DType::bf16, DType::bf16)}) {
    GemmCase problem({.m = simulated() ? 20 : 70,
                      .n = 200,
                      .k = 2432,
                      .factors = factors,
                      .d_type = DType::f32,
                      .values = Values::inexact});
    for (const char* ending : {"", "_s4", "/split3", "/stream-k"}) {
      const std::string kernel = schedule_ending(problem, ending);
      SCOPED_TRACE(kernel);
      ASSERT_TRUE(problem.run(problem.options(kernel)));
      Outputs outputs(problem, repeats);
      const auto queue_on = [&](std::size_t stream_count) {
        for (int i = 0; i < repeats; ++i) outputs.multiply_into(i, kernel, streams.at(i % stream_count).get());
      };
      for (const std::size_t stream_count : {1, 2}) {
        queue_on(stream_count);
        EXPECT_TRUE(outputs.all_match()) << "on " << stream_count << " streams";
        outputs.poison();
      }
      const auto graph = capture(streams[0].get(), [&] { queue_on(1); });
      check_cuda(cudaGraphLaunch(graph.get(), streams[0].get()), "replaying");
      EXPECT_TRUE(outputs.all_match()) << "in a graph";
    }
  }
}

TEST_F(OnHopper, EveryReplayOfASplitProblemEndsAndEqualsTheEagerResult) {
  const Owned<cudaStream_t> stream = make_stream();
  GemmCase problem({.m = 64,
                    .n = simulated() ? 64 : 256,
                    .k = simulated() ? 2048 : 32768,
                    .factors = blockwise_factors(),
                    .d_type = DType::f32,
                    .values = Values::inexact});
  for (const char* ending : {"/split4", "/stream-k"}) {
    const std::string kernel = schedule_ending(problem, ending);
    Outputs outputs(problem, 1);
    // Captured before any eager call, so the first use of the kernel and of the memory pool is inside the capture.
    const auto graph = capture(stream.get(), [&] { outputs.multiply_into(0, kernel, stream.get()); });
    ASSERT_TRUE(problem.run(problem.options(kernel)));
    for (int replay = 0; replay < 3; ++replay) {
      outputs.poison();
      check_cuda(cudaGraphLaunch(graph.get(), stream.get()), "replaying");
      EXPECT_TRUE(outputs.all_match()) << kernel << ", replay " << replay;
    }
  }
}

// Each panel's copy overwrites the one that the product before it reads.
TEST_F(OnHopper, PanelsShareTheirScratchMemoryEagerlyAndInAGraph) {
  const int repeats = simulated() ? 1 : 200;
  const Owned<cudaStream_t> stream = make_stream();
  for (const Factors& factors :
       {sparse_factors(DType::bf16), narrow_factors(DType::bf16, DType::e4m3, whole, DType::f32)}) {
    GemmCase problem({.m = 16,
                      .n = simulated() ? 600 : 6000,
                      .k = 512,
                      .factors = factors,
                      .d_type = DType::f32,
                      .max_sms = simulated() ? 1 : 4});
    const std::string kernel = schedule_ending(problem, "/panels");
    ASSERT_TRUE(problem.run(problem.options(kernel)));
    Outputs outputs(problem, repeats);
    const auto queue = [&] {
      for (int i = 0; i < repeats; ++i) outputs.multiply_into(i, kernel, stream.get());
    };
    queue();
    EXPECT_TRUE(outputs.all_match()) << kernel;
    outputs.poison();
    replay(capture(stream.get(), queue), stream);
    EXPECT_TRUE(outputs.all_match()) << kernel << " in a graph";
  }
}

// Blocks that share an SM can hold up one another's reads of shared memory for long enough that a stage released too
// early is refilled under them. That spoilt about one such call in a hundred, so each call's rows are summed and kept.
TEST_F(OnHopper, CrowdedBlocksReadEachScaleBeforeItIsReplaced) {
  if (simulated()) GTEST_SKIP() << "the simulator has no such delays";
  constexpr std::int64_t m = 2048;
  constexpr std::int64_t n = 32768;
  constexpr std::int64_t k = 512;
  constexpr std::int64_t repeats = 1000;
  const Factors factors = blockwise_factors();
  Factor a(factors.a, 1, m, k, device());
  Factor b(factors.b, 1, k, n, device());
  Array ones(DType::bf16, {n, 1}, by_columns, device());
  ones.fill(1);
  Random random(1);
  for (Factor* factor : {&a, &b}) {
    factor->values.fill([&](Index /*index*/) { return random.uniform(-2, 2); });
    factor->scales->fill([&](Index /*index*/) { return random.uniform(0.25, 2); });
  }
  const Buffer output(device(), m * n * size_of(DType::bf16));
  const View d(output.data(), DType::bf16, {m, n}, device());
  for (const char* kernel : {"sm90_e4m3_64x64_s4", "sm90_e4m3_128x64_s4"}) {
    Array sums(DType::f32, {m, repeats}, by_columns, device());
    for (std::int64_t i = 0; i < repeats; ++i) {
      gemm(a.operand(), b.operand(), d, {.kernel = kernel});
      gemm(d, ones.view(), sums.view().slice(1, i, i + 1));
    }
    EXPECT_TRUE(holds(sums, [&](Index index) { return sums.get({.row = index.row}); })) << kernel;
  }
}

// Dependent launch lets each call start before the one that writes its input has ended.
TEST_F(OnHopper, EachCallOfAChainSeesThePreviousResult) {
  constexpr std::int64_t n = 256;
  const int links = simulated() ? 3 : 301;
  const Owned<cudaStream_t> stream = make_stream();
  for (const std::int64_t m : {8, simulated() ? 72 : 2048}) {
    GemmCase problem({m, n, n});
    problem.b.values.fill([](Index index) { return (index.row + 1) % n == index.column ? 1 : 0; });
    Array spare(DType::bf16, {m, n}, {}, device());
    for (const bool constant_b : {false, true}) {
      problem.d.poison();
      spare.poison();
      View from = problem.a.values.view();
      for (int link = 0; link < links; ++link) {
        const View to = link % 2 == 0 ? problem.d.view() : spare.view();
        gemm(from, problem.b.operand(), to, {.stream = stream.get(), .constant_b = constant_b});
        from = to;
      }
      synchronize(device(), stream.get());
      EXPECT_TRUE(holds_within(problem.d, [&](Index index) {
        const double moved = problem.a.values.get({.row = index.row, .column = (index.column + 2 * n - links) % n});
        return Interval{moved, moved};
      }));
    }
  }
}

TEST_F(OnHopper, BatchInvarianceRefusesAWorkspaceTooSmallToRepack) {
  GemmCase problem({37, 40, 107, {{.storage = unaligned}}});
  GemmOptions options = problem.options();
  options.workspace = std::span<std::byte>();
  EXPECT_TRUE(problem.run(options));
  options.batch_invariant = true;
  EXPECT_TRUE(throws(Error::Kind::value, {"batch_invariant is set and workspace has 0 aligned bytes"},
                     [&] { gemm(problem.a.operand(), problem.b.operand(), problem.d.view(), options); }));
}

TEST_F(OnHopper, AnOperandTooLargeToRepackStillGetsItsAnswer) {
  if (simulated()) GTEST_SKIP() << "too large for the simulator";
  constexpr std::int64_t k = 1 << 16;
  const std::int64_t m = gpu_info().memory_bytes / k;  // Its copy would be twice the GPU's memory.
  Array one(DType::bf16, {1, 1}, {}, device());
  Array b(DType::f16, {k, 1}, by_columns, device());  // No kernel but the reference takes two types as they lie.
  Array d(DType::f32, {m, 1}, {}, device());
  one.fill(1);
  b.fill(1);
  const View a(one.view().data(), DType::bf16, {m, k}, {0, 0}, device());
  ASSERT_GT(GemmPlan(a, b.view(), d.view()).choice().workspace_bytes, gpu_info().memory_bytes);
  gemm(a, b.view(), d.view());
  EXPECT_TRUE(holds(d, [](Index /*index*/) { return double{k}; }));
}

TEST_F(OnHopper, CountsActiveClusters) {
  const int sms = gpu_info().sm_count;
  EXPECT_EQ(max_active_clusters({}), sms);
  EXPECT_EQ(max_active_clusters({2, 2}), max_active_clusters({4}));
  for (const int blocks : {2, 3, 4, 8}) {
    EXPECT_GE(max_active_clusters({blocks}), 1);
    EXPECT_LE(max_active_clusters({blocks}), sms / blocks);
  }
  EXPECT_EQ(max_active_clusters({}, 0, "sm90_e4m3_128x256_s4"), sms);
  EXPECT_EQ(max_active_clusters({}, 0, "sm90_e4m3_64x16_s5_swap"), 4 * sms);
  EXPECT_THROW(max_active_clusters({17}), Error);
  EXPECT_THROW(max_active_clusters({}, 0, "reference_gemm_cpu"), Error);
  EXPECT_THROW(max_active_clusters({}, gpu_count()), Error);
}

TEST_F(OnHopper, ThePlannerTakesATunedKernelWhateverTheStrides) {
  for (const DType type : {DType::bf16, DType::f16, DType::e4m3, DType::e5m2}) {
    for (const Storage& storage : {packed, by_columns, unaligned}) {
      GemmCase problem({37, 75, 107, {{.type = type, .storage = storage}, {.type = type, .storage = storage}}});
      const GemmCandidate choice = problem.candidates().front();
      EXPECT_TRUE(is_fp8(type) ? choice.name.starts_with("sm90_")
                               : !is_reference(choice.name) && choice.workspace_bytes == 0)
          << choice.name << " for " << problem.spec;
      EXPECT_TRUE(problem.run());
    }
  }
}

}  // namespace
}  // namespace estoc::test
