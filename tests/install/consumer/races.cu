// Races that the compiler hides if it optimises too little, or gives one line if it optimises freely.
#include <cstdio>
#include <string>

#include <estoc/arch/arch.hpp>
#include <estoc/sim/simulator.hpp>

struct Pair {
  float first, second;
};

struct Storage {
  float4 vector;
  Pair pair;
  float words[32];
};

__device__ Pair twice(float x) { return {x, x}; }
__device__ float sum(Pair pair) { return pair.first + pair.second; }

__global__ void store_a_vector() { estoc::arch::shared_memory<Storage>().vector = make_float4(1, 2, 3, 4); }

__global__ void store_a_result() { estoc::arch::shared_memory<Storage>().pair = twice(1); }

__global__ void pass_a_struct() {
  auto& shared = estoc::arch::shared_memory<Storage>();
  if (threadIdx.x == 0) shared.pair.first = 1;
  if (threadIdx.x == 1) shared.words[0] = sum(shared.pair);
}

constexpr int line_of_first_branch = __LINE__ + 4;
__global__ void store_in_two_branches() {
  auto& shared = estoc::arch::shared_memory<Storage>();
  if (threadIdx.x < 32) {
    shared.words[threadIdx.x] = 1;
  } else {
    shared.words[threadIdx.x - 32] = 1;
  }
}

bool reports(void (*kernel)(), const std::string& phrase) {
  cudaLaunchConfig_t config{};
  config.gridDim = 1;
  config.blockDim = 64;
  config.dynamicSmemBytes = sizeof(Storage);
  const std::string report = cudaLaunchKernelEx(&config, kernel) == cudaSuccess ? "none" : estoc::sim::last_fault();
  std::printf("Wanted '%s' in this report: %s\n", phrase.c_str(), report.c_str());
  return report.find(phrase) != std::string::npos;
}

int main() {
  const bool found = reports(store_a_vector, "data race") && reports(store_a_result, "data race") &&
                     reports(pass_a_struct, "data race") &&
                     reports(store_in_two_branches, "races.cu:" + std::to_string(line_of_first_branch)) &&
                     reports(store_in_two_branches, "races.cu:" + std::to_string(line_of_first_branch + 2));
  return found ? 0 : 1;
}
