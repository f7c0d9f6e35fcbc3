// The simulator, posing as cards before Hopper.
#include "sim/faults.hpp"

namespace estoc::test {
namespace {

using testing::HasSubstr;

class Cards : public testing::Test {
 protected:
  void SetUp() override { sim::configure({.compute_capability = 80}); }
  void TearDown() override {
    sim::configure({});
    cudaGetLastError();
  }
};

__global__ void do_nothing() {}

TEST_F(Cards, HaveTheirOwnSharedMemory) {
  for (const auto& [capability, kibibytes] : {std::pair{80, 163}, {86, 99}, {89, 99}, {90, 227}}) {
    sim::configure({.compute_capability = capability});
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, 0));
    EXPECT_EQ(10 * properties.major + properties.minor, capability);
    EXPECT_EQ(properties.sharedMemPerBlockOptin, kibibytes * 1024);
    EXPECT_EQ(try_run(do_nothing, {.shared_bytes = properties.sharedMemPerBlockOptin}), cudaSuccess);
    EXPECT_EQ(cudaFuncSetAttribute(do_nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, kibibytes * 1024 + 1),
              cudaErrorInvalidValue);
  }
  EXPECT_THROW(sim::configure({.compute_capability = 75}), std::invalid_argument);
}

TEST_F(Cards, BeforeHopperRefuseClustersDependentLaunchAndTensorMaps) {
  EXPECT_NE(try_run(do_nothing, {.grid = 2, .cluster = 2}), cudaSuccess);
  EXPECT_THAT(sim::last_fault(), HasSubstr("the simulated A100 has no clusters"));

  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{1, 32, 0, nullptr, &early, 1};
  EXPECT_NE(cudaLaunchKernelEx(&config, do_nothing), cudaSuccess);
  EXPECT_THAT(sim::last_fault(), HasSubstr("has no dependent launch"));

  arch::TensorMap map{};
  EXPECT_NE(try_encode(map, {.extents = {8, 8, 1}, .strides = {16, 0}, .box = {8, 8, 1}}), CUDA_SUCCESS);
  EXPECT_THAT(sim::last_fault(), HasSubstr("has no TMA"));
}

__global__ void call(void (*instruction)()) { instruction(); }

TEST_F(Cards, BeforeHopperFaultAtItsInstructions) {
  using arch::shared_memory;
  const std::pair<std::string, void (*)()> instructions[] = {
      {"elect_one", [] { arch::elect_one(); }},
      {"setmaxnreg", [] { arch::shrink_registers<40>(); }},
      {"cluster_arrive", [] { arch::cluster_arrive(); }},
      {"barrier_arrive_expecting", [] { arch::barrier_arrive_expecting(shared_memory<arch::Barrier>(), 16); }},
      {"barrier_wait", [] { arch::barrier_wait(shared_memory<arch::Barrier>(), 0); }},
      {"store_matrices",
       [] {
         arch::store_matrices(&shared_memory<uint4>(), {1, 2, 3, 4});
       }},
      {"tma_add", [] { arch::tma_add({}, {}, &shared_memory<uint4>()); }},
      {"tma_store", [] { arch::tma_store({}, {}, &shared_memory<uint4>()); }},
      {"wgmma_fence", [] { arch::wgmma_fence(); }}};
  for (const auto& [name, instruction] : instructions) {
    EXPECT_EQ(try_run(call, {.shared_bytes = 16}, instruction), cudaErrorLaunchFailure) << name;
    EXPECT_THAT(sim::last_fault(), HasSubstr(name + " needs sm_90, but the simulated A100 is sm_80"));
  }
}

__global__ void multiply_fp8() {
  float sum[4] = {};
  arch::mma<e4m3, e5m2>(sum, {0, 0, 0, 0}, {0, 0});
}

TEST_F(Cards, MultiplyFp8FromAdaOn) {
  EXPECT_EQ(try_run(multiply_fp8, {}), cudaErrorLaunchFailure);
  EXPECT_THAT(sim::last_fault(), HasSubstr("mma of FP8 needs sm_89"));
  sim::configure({.compute_capability = 89});
  EXPECT_EQ(try_run(multiply_fp8, {}), cudaSuccess);
}

}  // namespace
}  // namespace estoc::test
