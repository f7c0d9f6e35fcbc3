// Scratch memory from the caller's allocator.
#include <vector>

#include "support/errors.hpp"
#include "support/gemm_case.hpp"

namespace estoc::test {
namespace {

class RecordingAllocator final : public Allocator {
 public:
  void* allocate(std::size_t bytes, Device where, Stream /*stream*/) override {
    requests.push_back(bytes);
    if (full) return nullptr;
    lent = static_cast<std::byte*>(buffers_.emplace_back(where, bytes + offset).data()) + offset;
    return lent;
  }

  void release(void* data, Stream /*stream*/) noexcept override {
    EXPECT_EQ(data, lent);
    lent = nullptr;
  }

  bool full = false;
  std::size_t offset = 0;
  std::vector<std::size_t> requests;
  void* lent = nullptr;

 private:
  std::vector<Buffer> buffers_;
};

class CallersAllocator : public DeviceTest {
 protected:
  /// No kernel fuses SwiGLU into an f32 D, so this needs scratch memory on every device.
  static GemmSpec hungry() {
    return {.m = 8, .n = 32, .k = 64, .d_type = DType::f32, .activation = Activation::swiglu};
  }

  GemmOptions options_for(const GemmCase& problem) {
    GemmOptions options = problem.options();
    options.allocator = &allocator_;
    return options;
  }

  RecordingAllocator allocator_;
};

TEST_F(CallersAllocator, ServesACallAPlanAndAListOnceEach) {
  GemmCase problem(hungry());
  const GemmOptions options = options_for(problem);
  const GemmPlan plan(problem.a.operand(), problem.b.operand(), problem.output(), options);
  EXPECT_TRUE(allocator_.requests.empty());
  EXPECT_TRUE(problem.run(options));
  problem.reset_output();
  plan.run();
  EXPECT_TRUE(problem.check());
  problem.reset_output();
  const GemmItem item{problem.a.values.view(), problem.b.values.view(), problem.d.view()};
  gemm_list({&item, 1}, options);
  EXPECT_TRUE(problem.check());
  EXPECT_EQ(allocator_.requests, std::vector<std::size_t>(3, plan.choice().workspace_bytes));
  EXPECT_EQ(allocator_.lent, nullptr);
}

TEST_F(CallersAllocator, IsLeftAloneWithAWorkspaceOrNoNeed) {
  GemmCase modest({8, 32, 64});
  EXPECT_TRUE(modest.run(options_for(modest)));
  GemmCase problem(hungry());
  const Buffer workspace(device(), 1 << 16);
  GemmOptions options = options_for(problem);
  options.workspace = std::span(static_cast<std::byte*>(workspace.data()), workspace.size());
  EXPECT_TRUE(problem.run(options));
  EXPECT_TRUE(allocator_.requests.empty());
}

TEST_F(CallersAllocator, OutOfMemoryIsAnErrorAndNeverAnotherKernel) {
  // On a GPU, the reference could serve this one without the copy.
  GemmCase problem(on_gpu() ? GemmSpec{37, 40, 107, {{.type = DType::e4m3, .storage = unaligned}}} : hungry());
  allocator_.full = true;
  problem.reset_output();
  try {
    problem.call(options_for(problem));
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_TRUE(is_out_of_memory(error)) << error.what();
  }
  EXPECT_EQ(allocator_.requests.size(), 1U);
  EXPECT_TRUE(holds_within(problem.d, [](Index /*index*/) { return unwritten; }));
  allocator_.full = false;
  EXPECT_TRUE(problem.run(options_for(problem)));
  EXPECT_FALSE(is_out_of_memory(Error(Error::Kind::device, "there is no GPU")));
}

TEST_F(CallersAllocator, MisalignedMemoryIsRefusedAndReturned) {
  const GemmCase problem(hungry());
  allocator_.offset = 16;
  EXPECT_TRUE(throws(Error::Kind::value, {"gemm: allocator returned", "a multiple of 256"},
                     [&] { problem.call(options_for(problem)); }));
  EXPECT_EQ(allocator_.lent, nullptr);
}

TEST_F(CallersAllocator, ServesAReduction) {
  constexpr std::int64_t count = 1 << 18;
  Array x(DType::f32, {count});
  Array sum(DType::f32, {1});
  x.fill(1);
  const std::size_t bytes = reduce_candidates(x.view(), Reduction::sum, sum.view()).front().workspace_bytes;
  ASSERT_TRUE(bytes > 0 || !on_gpu());
  reduce(x.view(), Reduction::sum, sum.view(), {.allocator = &allocator_});
  EXPECT_TRUE(holds(sum, double{count}));
  EXPECT_EQ(allocator_.requests, std::vector<std::size_t>(bytes > 0 ? 1 : 0, bytes));
}

}  // namespace
}  // namespace estoc::test
