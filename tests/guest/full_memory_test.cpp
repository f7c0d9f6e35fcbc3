// A kernel's first use on a GPU whose memory the host program has taken.
#include <vector>

#include "guest/contexts.hpp"

namespace estoc::test {
namespace {

using FullMemory = DeviceTest;

std::vector<Buffer> take_all_memory() {
  std::vector<Buffer> taken;
  for (std::size_t bytes = std::size_t{1} << 34; bytes >= std::size_t{1} << 16;) {
    try {
      taken.emplace_back(device(), bytes);
    } catch (const Error& error) {
      if (!is_out_of_memory(error)) throw;
      bytes /= 2;
    }
  }
  return taken;
}

/// A GEMM with a copy, a quantiser and a reduction, none of which allocates.
struct FirstUses {
  GemmCase product{needing_a_copy()};
  Array ones{DType::f32, {4, 128}};
  Array codes{DType::e4m3, {4, 128}};
  Array scales{DType::f32, {4, 1}};
  Array sum{DType::f32, {1, 1}};
  Buffer workspace{device(), 1 << 22};

  FirstUses() {
    product.reset_output();
    ones.fill(1);
  }

  void call() const {
    const std::span scratch(static_cast<std::byte*>(workspace.data()), workspace.size());
    product.call({.workspace = scratch});
    quantize(ones.view(), Scaled{codes.view(), scales.view(), {1, 128}});
    reduce(ones.view(), Reduction::sum, sum.view(), {.workspace = scratch});
    synchronize(device());
  }

  void expect_right() {
    EXPECT_TRUE(product.check());
    EXPECT_TRUE(holds(codes, 448.0));
    EXPECT_TRUE(holds(sum, 512.0));
  }
};

TEST_F(FullMemory, LoadedKernelsNeedNoMore) {
  const OwnContext own;
  FirstUses uses;
  load_kernels(device());
  {
    const std::vector<Buffer> taken = take_all_memory();
    uses.call();
  }
  uses.expect_right();
}

TEST_F(FullMemory, AFirstUseThatFailsSaysWhyAndCanBeRepeated) {
  const OwnContext own;
  FirstUses uses;
  try {
    const std::vector<Buffer> taken = take_all_memory();
    uses.call();
    GTEST_SKIP() << "the driver found room for the kernels";
  } catch (const Error& error) {
    EXPECT_TRUE(is_out_of_memory(error)) << error.what();
  }
  uses.call();
  uses.expect_right();
}

}  // namespace
}  // namespace estoc::test
