// A Hopper GEMM that knows nothing of the simulator: nvcc builds this same file for an H100.
// With the argument "early-release" it makes a classic mistake, which a GPU shows only now and then.
#include <cuda.h>

#include <chrono>
#include <cstdio>
#include <random>
#include <stdexcept>
#include <string_view>
#include <vector>

#include <estoc/arch/arch.hpp>

namespace {

namespace arch = estoc::arch;
using estoc::bf16;

constexpr int size = 512;
constexpr int tile_m = 64;
constexpr int tile_n = 128;
constexpr int tile_k = 64;
constexpr int stages = 3;
constexpr int consumer_warps = 4;

struct Stage {
  bf16 a[tile_m][tile_k];
  bf16 b[tile_n][tile_k];
};

struct Storage {
  Stage ring[stages];
  arch::Barrier full[stages];
  arch::Barrier empty[stages];
};

__device__ void produce(Storage& shared, const arch::TensorMap& a, const arch::TensorMap& b) {
  for (int step = 0; step < size / tile_k; ++step) {
    const int slot = step % stages;
    arch::barrier_wait(shared.empty[slot], (step / stages % 2) ^ 1);
    arch::barrier_arrive_expecting(shared.full[slot], sizeof(Stage));
    arch::tma_load(shared.ring[slot].a, a, {step * tile_k, static_cast<int>(blockIdx.y) * tile_m}, shared.full[slot]);
    arch::tma_load(shared.ring[slot].b, b, {step * tile_k, static_cast<int>(blockIdx.x) * tile_n}, shared.full[slot]);
  }
}

/// Of a K-major tile with the 128-byte swizzle, in which 8 rows take 1024 bytes.
__device__ std::uint64_t descriptor(const bf16* start) {
  return std::uint64_t{1} << 62 | std::uint64_t{1024 / 16} << 32 | (arch::shared_address(start) & 0x3FFFF) / 16;
}

__device__ void consume(Storage& shared, float* d, bool early_release) {
  const unsigned lane = threadIdx.x % 32;
  float sum[tile_n / 2] = {};
  for (int step = 0; step < size / tile_k; ++step) {
    const int slot = step % stages;
    arch::barrier_wait(shared.full[slot], step / stages % 2);
    arch::wgmma_fence();
    for (int k = 0; k < tile_k; k += 16) {
      arch::wgmma<bf16, bf16>(sum, descriptor(&shared.ring[slot].a[0][k]), descriptor(&shared.ring[slot].b[0][k]),
                              true);
    }
    arch::wgmma_commit();
    if (early_release && lane == 0) arch::barrier_arrive(shared.empty[slot]);
    arch::wgmma_wait<0>();
    if (!early_release && lane == 0) arch::barrier_arrive(shared.empty[slot]);
  }
  ESTOC_UNROLL
  for (int i = 0; i < tile_n / 2; ++i) {
    const unsigned row = blockIdx.y * tile_m + threadIdx.x / 32 * 16 + lane / 4 + i / 2 % 2 * 8;
    const unsigned column = blockIdx.x * tile_n + i / 4 * 8 + lane % 4 * 2 + i % 2;
    arch::pin(sum[i]);
    d[row * size + column] = sum[i];
  }
}

/// D = A @ B^T.
__global__ void gemm(const __grid_constant__ arch::TensorMap a, const __grid_constant__ arch::TensorMap b, float* d,
                     bool early_release) {
  auto& shared = arch::shared_memory<Storage>();
  if (threadIdx.x < stages) {
    arch::barrier_init(shared.full[threadIdx.x], 1);
    arch::barrier_init(shared.empty[threadIdx.x], consumer_warps);
    arch::fence_barrier_init();
  }
  __syncthreads();
  if (threadIdx.x / 32 < consumer_warps) {
    consume(shared, d, early_release);
  } else if (arch::elect_one()) {
    produce(shared, a, b);
  }
}

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

/// A matrix of small integers, whose products add up exactly.
class Operand {
 public:
  explicit Operand(unsigned seed) : values_(size * size) {
    std::minstd_rand random(seed);
    for (int& value : values_) value = static_cast<int>(random() % 9) - 4;
    const std::vector<bf16> narrow(values_.begin(), values_.end());
    check(cudaMalloc(&data_, narrow.size() * sizeof(bf16)));
    check(cudaMemcpy(data_, narrow.data(), narrow.size() * sizeof(bf16), cudaMemcpyHostToDevice));
  }
  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;
  ~Operand() { cudaFree(data_); }

  int operator()(int row, int k) const { return values_[row * size + k]; }

  [[nodiscard]] arch::TensorMap map(cuuint32_t tile_rows) const {
    void* encode = nullptr;
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault));
    const cuuint64_t extents[] = {size, size, 1};
    const cuuint64_t strides[] = {size * sizeof(bf16), 0};
    const cuuint32_t box[] = {tile_k, tile_rows, 1};
    const cuuint32_t steps[] = {1, 1, 1};
    arch::TensorMap result{};
    const CUresult status = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
        reinterpret_cast<CUtensorMap*>(&result), CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 3, data_, extents, strides, box,
        steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (status != CUDA_SUCCESS) throw std::runtime_error("the tensor map was refused");
    return result;
  }

 private:
  std::vector<int> values_;
  bf16* data_ = nullptr;
};

std::vector<float> multiply(const Operand& a, const Operand& b, bool early_release) {
  std::vector<float> result(size * size);
  float* d = nullptr;
  check(cudaMalloc(&d, result.size() * sizeof(float)));
  check(cudaFuncSetAttribute(gemm, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Storage)));
  const cudaLaunchConfig_t config{{size / tile_n, size / tile_m}, 32 * (consumer_warps + 1), sizeof(Storage)};
  check(cudaLaunchKernelEx(&config, gemm, a.map(tile_m), b.map(tile_n), d, early_release));
  check(cudaMemcpy(result.data(), d, result.size() * sizeof(float), cudaMemcpyDeviceToHost));
  check(cudaFree(d));
  return result;
}

}  // namespace

int main(int argc, char** argv) try {
  const Operand a(1);
  const Operand b(2);
  const auto start = std::chrono::steady_clock::now();
  const std::vector<float> d = multiply(a, b, argc > 1 && std::string_view(argv[1]) == "early-release");
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

  int wrong = 0;
  for (int i = 0; i < size * size; ++i) {
    int expected = 0;
    for (int k = 0; k < size; ++k) expected += a(i / size, k) * b(i % size, k);
    wrong += d[i] == static_cast<float>(expected) ? 0 : 1;
  }
  std::printf("%dx%dx%d in %.1f ms: %d wrong elements\n", size, size, size, time.count(), wrong);
  return wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
