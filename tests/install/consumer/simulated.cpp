#include <cuda_runtime.h>

namespace {

__global__ void number_threads(unsigned* numbers) { numbers[threadIdx.x] = threadIdx.x; }

}  // namespace

int main() {
  cudaLaunchConfig_t config{};
  config.gridDim = 1;
  config.blockDim = 32;
  unsigned* numbers = nullptr;
  unsigned last = 0;
  const bool ran = cudaMalloc(&numbers, 32 * sizeof(unsigned)) == cudaSuccess &&
                   cudaLaunchKernelEx(&config, number_threads, numbers) == cudaSuccess &&
                   cudaMemcpy(&last, numbers + 31, sizeof(last), cudaMemcpyDeviceToHost) == cudaSuccess &&
                   cudaFree(numbers) == cudaSuccess;
  return ran && last == 31 ? 0 : 1;
}
