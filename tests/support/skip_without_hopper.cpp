// Linked into a test program, this skips each of its tests unless the first GPU is a Hopper.
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

namespace {

class SkipWithoutHopper : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override {
    int major = 0;
    if (cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0) != cudaSuccess || major != 9) {
      GTEST_SKIP() << "there is no Hopper GPU";
    }
  }
};

[[maybe_unused]] const bool registered = [] {
  testing::UnitTest::GetInstance()->listeners().Append(new SkipWithoutHopper);
  return true;
}();

}  // namespace
