#include "runtime/device.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <string_view>

#include <estoc/sim/simulator.hpp>

#include "card.hpp"
#include "runtime/errors.hpp"
#include "watch/hooks.hpp"

namespace estoc::sim {
namespace {

using namespace detail;

constexpr int devices = 2;

std::mutex settings_mutex;
std::optional<Settings> chosen_settings;
thread_local std::uint64_t launches = 0;

template <class Number>
void read_variable(const char* name, Number& number) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  if (value == nullptr) return;
  const char* end = value + std::string_view(value).size();
  const auto [stop, error] = std::from_chars(value, end, number);
  if (error != std::errc{} || stop != end)
    throw std::invalid_argument(text(name, " is '", value, "', not a whole number"));
}

const Card& card_of(const Settings& wanted) {
  const auto* card = std::ranges::find(cards, wanted.compute_capability, &Card::compute_capability);
  if (card != cards.end()) return *card;
  throw std::invalid_argument(
      text("the simulator is given compute capability ", wanted.compute_capability, ", not 70, 80, 86, 89 or 90"));
}

const Settings& checked(const Settings& wanted) {
  card_of(wanted);
  if (wanted.multiprocessors < 1 || wanted.multiprocessors > 1024) {
    throw std::invalid_argument(
        text("the simulator is given ", wanted.multiprocessors, " multiprocessors, not 1 to 1024"));
  }
  return wanted;
}

cudaDeviceProp properties_of(int device) {
  check_device(device);
  const Card& card = current_card();
  cudaDeviceProp properties{
      .totalGlobalMem = global_bytes,
      .sharedMemPerBlock = default_shared_bytes,
      .regsPerBlock = registers_per_multiprocessor,
      .warpSize = warp_size,
      .maxThreadsPerBlock = max_threads_per_block,
      .major = card.compute_capability / 10,
      .minor = card.compute_capability % 10,
      .multiProcessorCount = settings().multiprocessors,
      .memoryBusWidth = 5120,
      .l2CacheSize = 50 << 20,
      .maxThreadsPerMultiProcessor = card.threads_per_multiprocessor,
      .sharedMemPerMultiprocessor = static_cast<std::size_t>(card.shared_bytes_per_multiprocessor),
      .regsPerMultiprocessor = registers_per_multiprocessor,
      .sharedMemPerBlockOptin = static_cast<std::size_t>(card.shared_bytes_per_block()),
      .maxBlocksPerMultiProcessor = card.blocks_per_multiprocessor,
      .reservedSharedMemPerBlock = reserved_shared_bytes,
      .memoryPoolsSupported = 1,
      .clusterLaunch = card.compute_capability >= hopper ? 1 : 0};
  std::string_view(card.name).copy(properties.name, sizeof properties.name - 1);
  return properties;
}

int attribute_of(const cudaDeviceProp& device, cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrMaxThreadsPerBlock: return device.maxThreadsPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlock: return default_shared_bytes;
    case cudaDevAttrWarpSize: return device.warpSize;
    case cudaDevAttrMaxRegistersPerBlock: return device.regsPerBlock;
    case cudaDevAttrClockRate: return 1'980'000;
    case cudaDevAttrMultiProcessorCount: return device.multiProcessorCount;
    case cudaDevAttrMemoryClockRate: return 2'619'000;
    case cudaDevAttrGlobalMemoryBusWidth: return device.memoryBusWidth;
    case cudaDevAttrL2CacheSize: return device.l2CacheSize;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return device.maxThreadsPerMultiProcessor;
    case cudaDevAttrComputeCapabilityMajor: return device.major;
    case cudaDevAttrComputeCapabilityMinor: return device.minor;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return static_cast<int>(device.sharedMemPerMultiprocessor);
    case cudaDevAttrMaxRegistersPerMultiprocessor: return device.regsPerMultiprocessor;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return static_cast<int>(device.sharedMemPerBlockOptin);
    case cudaDevAttrMaxBlocksPerMultiprocessor: return device.maxBlocksPerMultiProcessor;
    case cudaDevAttrReservedSharedMemoryPerBlock: return reserved_shared_bytes;
    case cudaDevAttrMemoryPoolsSupported: return device.memoryPoolsSupported;
    case cudaDevAttrClusterLaunch: return device.clusterLaunch;
  }
  refuse(cudaErrorInvalidValue, "the simulator has no device attribute ", attribute);
}

void adopt(const Settings& wanted) {
  chosen_settings = checked(wanted);
  detail::hooks_are_on = wanted.instrumented;
}

}  // namespace

Settings settings() {
  const std::scoped_lock lock(settings_mutex);
  if (!chosen_settings) {
    Settings wanted;
    read_variable("ESTOC_SIM_SMS", wanted.multiprocessors);
    read_variable("ESTOC_SIM_SEED", wanted.seed);
    read_variable("ESTOC_SIM_CC", wanted.compute_capability);
    int instrumented = 1;
    read_variable("ESTOC_SIM_INSTRUMENTED", instrumented);
    wanted.instrumented = instrumented != 0;
    adopt(wanted);
  }
  return *chosen_settings;
}

void configure(const Settings& wanted) {
  const std::scoped_lock lock(settings_mutex);
  adopt(wanted);
  launches = 0;
}

const Card& detail::current_card() { return card_of(settings()); }

void detail::check_device(int device) {
  if (device < 0 || device >= devices) {
    refuse(cudaErrorInvalidDevice, "invalid device ordinal ", device, ": the simulator has ", devices, " devices");
  }
}

std::uint64_t detail::next_launch_seed() { return settings().seed + (launches++ << 32); }

}  // namespace estoc::sim

inline namespace estoc_simulated_cuda {

using namespace estoc::sim;

cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call([&] { required(count, "count") = devices; });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call([&] { required(device, "device") = current_device(); });
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call([&] {
    check_device(device);
    use_primary_context(device);
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return runtime_call([&] { required(properties, "properties") = properties_of(device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return runtime_call([&] { required(value, "value") = attribute_of(properties_of(device), attribute); });
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return runtime_call([&] { required(version, "version") = CUDART_VERSION; });
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned version,
                                             unsigned long long /*flags*/, cudaDriverEntryPointQueryResult* status) {
  return runtime_call([&] {
    const std::string_view name = &required(symbol, "symbol");
    void* const address = name == "cuTensorMapEncodeTiled"    ? reinterpret_cast<void*>(&cuTensorMapEncodeTiled)
                          : name == "cuTensorMapEncodeIm2col" ? reinterpret_cast<void*>(&cuTensorMapEncodeIm2col)
                                                              : context_function(name);
    auto found = address == nullptr ? cudaDriverEntryPointSymbolNotFound : cudaDriverEntryPointSuccess;
    if (address != nullptr && name.starts_with("cuTensorMap") && version < 12000)
      found = cudaDriverEntryPointVersionNotSufficent;
    required(function, "function") = found == cudaDriverEntryPointSuccess ? address : nullptr;
    if (status != nullptr) *status = found;
  });
}

}  // namespace estoc_simulated_cuda
