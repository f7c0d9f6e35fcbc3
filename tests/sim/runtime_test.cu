#include <algorithm>
#include <cmath>
#include <thread>

#include "sim/faults.hpp"

namespace estoc::test {
namespace {

using testing::HasSubstr;

class Runtime : public testing::Test {
 protected:
  void SetUp() override {
    sim::configure({});
    check(cudaSetDevice(0));
    cudaGetLastError();
  }
};

/// Lists the blocks in the order that they ran.
__global__ void record_order(int* count, int* order) {
  if (threadIdx.x == 0) order[atomicAdd(count, 1)] = static_cast<int>(blockIdx.x);
}

std::vector<int> order_of(int blocks) {
  const DeviceArray<int> count(std::vector{0});
  const DeviceArray<int> order(blocks);
  const cudaLaunchConfig_t config{.gridDim = blocks, .blockDim = 1024};
  check(cudaLaunchKernelEx(&config, record_order, count.data(), order.data()));
  return order.read();
}

TEST_F(Runtime, RunsEachBlockOnceInAnOrderThatTheSeedPicks) {
  sim::configure({.seed = 1});
  std::vector<int> first = order_of(40);
  EXPECT_NE(order_of(40), first);
  sim::configure({.seed = 2});
  EXPECT_NE(order_of(40), first);
  sim::configure({.seed = 1});
  EXPECT_EQ(order_of(40), first);
  std::sort(first.begin(), first.end());
  EXPECT_EQ(first, tabulate<int>(40, [](int i) { return i; }));
}

TEST_F(Runtime, LaunchesFromSeveralHostThreads) {
  std::vector<std::vector<int>> orders(4);
  std::vector<std::thread> threads;
  threads.reserve(orders.size());
  for (auto& order : orders) threads.emplace_back([&order] { order = order_of(100); });
  for (auto& thread : threads) thread.join();
  const std::vector<int> blocks = tabulate<int>(100, [](int i) { return i; });
  for (const auto& order : orders) EXPECT_THAT(order, testing::UnorderedElementsAreArray(blocks));
}

__global__ void meet_all_blocks(std::uint32_t* count) {
  atomicAdd(count, 1U);
  while (arch::load_acquire(count) < gridDim.x) {
  }
}

TEST_F(Runtime, RunsTogetherOnlyTheBlocksThatFit) {
  for (const unsigned blocks : {8, 9}) {
    const DeviceArray<std::uint32_t> count(std::vector<std::uint32_t>{0});
    const cudaError_t error =
        try_run(meet_all_blocks, {.grid = blocks, .block = 1, .shared_bytes = 200 << 10}, count.data());
    EXPECT_EQ(error == cudaSuccess, blocks == 8);
  }
  EXPECT_THAT(sim::last_fault(), HasSubstr("clusters that have had no room to start: 1"));
}

__global__ void raise_to_one(int* greatest, int times) {
  for (int i = 0; i < times; ++i) atomicMax(greatest, 1);
}

TEST_F(Runtime, DoesNotTakeALongReductionForSpinning) {
  const DeviceArray<int> greatest(std::vector{0});
  run(raise_to_one, {}, greatest.data(), 100'000);
  EXPECT_EQ(greatest.read()[0], 1);
}

TEST_F(Runtime, DescribesItsDevices) {
  sim::configure({.multiprocessors = 20});
  int count = 0;
  check(cudaGetDeviceCount(&count));
  EXPECT_EQ(count, 2);
  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, 1));
  EXPECT_THAT(device.name, HasSubstr("simulated"));
  EXPECT_EQ((std::array{device.major, device.minor, device.multiProcessorCount}), (std::array{9, 0, 20}));
  EXPECT_EQ(device.sharedMemPerBlockOptin, 232448);
  EXPECT_EQ(cudaSetDevice(2), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_THROW(sim::configure({.multiprocessors = 0}), std::invalid_argument);
}

/// Each test has its own copy, since a kernel's attributes last.
template <int Copy>
__global__ void set_flag(int* flag) {
  if (flag != nullptr) *flag = Copy;
}

TEST_F(Runtime, NeedsAnOptInToMuchSharedMemoryOnEachDevice) {
  const cudaLaunchConfig_t config{.dynamicSmemBytes = 49153};
  EXPECT_EQ(cudaLaunchKernelEx(&config, set_flag<0>, nullptr), cudaErrorInvalidValue);
  EXPECT_THAT(sim::last_fault(), HasSubstr("dynamicSmemBytes is 49153"));
  EXPECT_EQ(cudaFuncSetAttribute(set_flag<0>, cudaFuncAttributeMaxDynamicSharedMemorySize, 232449),
            cudaErrorInvalidValue);
  check(cudaFuncSetAttribute(set_flag<0>, cudaFuncAttributeMaxDynamicSharedMemorySize, 232448));
  EXPECT_EQ(cudaLaunchKernelEx(&config, set_flag<0>, nullptr), cudaSuccess);
  check(cudaSetDevice(1));
  EXPECT_EQ(cudaLaunchKernelEx(&config, set_flag<0>, nullptr), cudaErrorInvalidValue);
}

TEST_F(Runtime, RefusesImpossibleGeometry) {
  EXPECT_EQ(try_run(set_flag<1>, {.grid = 0}, nullptr), cudaErrorInvalidConfiguration);
  EXPECT_EQ(try_run(set_flag<1>, {.grid = {1, 65536}}, nullptr), cudaErrorInvalidConfiguration);
  EXPECT_EQ(try_run(set_flag<1>, {.block = {64, 17}}, nullptr), cudaErrorInvalidConfiguration);
  EXPECT_EQ(try_run(set_flag<1>, {.grid = 3, .cluster = 2}, nullptr), cudaErrorInvalidClusterSize);
  EXPECT_EQ(try_run(set_flag<1>, {.grid = 16, .cluster = 16}, nullptr), cudaErrorInvalidClusterSize);
  check(cudaFuncSetAttribute(set_flag<1>, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  EXPECT_EQ(try_run(set_flag<1>, {.grid = 16, .cluster = 16}, nullptr), cudaSuccess);
  EXPECT_EQ(try_run(set_flag<1>, {.grid = 16, .cluster = 16, .shared_bytes = 200 << 10}, nullptr),
            cudaErrorInvalidClusterSize);
}

TEST_F(Runtime, CountsOccupancyByThreadsSharedMemoryAndGpc) {
  check(cudaFuncSetAttribute(set_flag<2>, cudaFuncAttributeMaxDynamicSharedMemorySize, 232448));
  const auto blocks = [](int threads, std::size_t shared_bytes) {
    int count = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, set_flag<2>, threads, shared_bytes));
    return count;
  };
  EXPECT_EQ((std::array{blocks(32, 0), blocks(384, 0), blocks(128, 113 << 10), blocks(128, 114 << 10)}),
            (std::array{32, 5, 2, 1}));

  sim::configure({.multiprocessors = 18});
  cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {3, 1, 1};
  const cudaLaunchConfig_t config{3, 128, 200 << 10, nullptr, &cluster, 1};
  int clusters = 0;
  check(cudaOccupancyMaxActiveClusters(&clusters, reinterpret_cast<const void*>(set_flag<2>), &config));
  EXPECT_EQ(clusters, 5);
}

TEST_F(Runtime, PoisonsAndGuardsGlobalMemory) {
  float* data = nullptr;
  check(cudaMalloc(&data, 8));
  std::array<float, 3> host{};
  check(cudaMemcpy(host.data(), data, 8, cudaMemcpyDeviceToHost));
  EXPECT_TRUE(std::isnan(host[0]) && std::isnan(host[1]));
  EXPECT_EQ(cudaMemcpy(host.data(), data, 12, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemset(data + 1, 0, 8), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFree(data + 1), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFree(data), cudaSuccess);
  EXPECT_EQ(cudaFree(data), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMalloc(&data, std::size_t{1} << 50), cudaErrorMemoryAllocation);
}

__global__ void add_through(int* scratch, int addend, int* total) {
  *scratch += addend;
  *total += *scratch;
}

TEST_F(Runtime, ReplaysACapturedGraph) {
  const DeviceArray<int> total(std::vector{0});
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  int* scratch = nullptr;
  check(cudaMallocAsync(&scratch, sizeof(int), stream));
  check(cudaMemsetAsync(scratch, 0, sizeof(int), stream));
  const cudaLaunchConfig_t config{.stream = stream};
  check(cudaLaunchKernelEx(&config, add_through, scratch, 7, total.data()));
  check(cudaFreeAsync(scratch, stream));
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream, &graph));
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph));
  check(cudaGraphDestroy(graph));

  for (const int expected : {0, 7, 14}) {
    EXPECT_EQ(total.read()[0], expected);
    check(cudaGraphLaunch(executable, stream));
    check(cudaStreamSynchronize(stream));
  }
  check(cudaGraphExecDestroy(executable));
  check(cudaStreamDestroy(stream));
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorInvalidResourceHandle);
}

TEST_F(Runtime, SpoilsACaptureThatAllocatesUnlessTheThreadIsRelaxed) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  for (const auto wanted : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed}) {
    const bool relaxed = wanted == cudaStreamCaptureModeRelaxed;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    cudaStreamCaptureMode mode = wanted;
    check(cudaThreadExchangeStreamCaptureMode(&mode));
    void* data = nullptr;
    EXPECT_EQ(cudaMalloc(&data, 4), relaxed ? cudaSuccess : cudaErrorStreamCaptureUnsupported);
    check(cudaThreadExchangeStreamCaptureMode(&mode));
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(stream, &graph), relaxed ? cudaSuccess : cudaErrorStreamCaptureInvalidated);
    if (relaxed) check(cudaGraphDestroy(graph));
    check(cudaFree(data));
  }
  check(cudaStreamDestroy(stream));
}

}  // namespace
}  // namespace estoc::test
