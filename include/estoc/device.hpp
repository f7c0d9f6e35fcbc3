// Where memory lives, and what the hardware there offers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace estoc {

struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };

  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }

  friend constexpr bool operator==(const Device&, const Device&) = default;
};

/// "cpu", or "cuda:0".
std::string to_string(Device device);

/// A `cudaStream_t`. Null is the default stream. Calls on the CPU ignore it, and finish before they return.
using Stream = void*;

/// A workspace is used from its first address that is a multiple of this. `Buffer` and `cudaMalloc` give such
/// addresses.
inline constexpr std::size_t workspace_alignment = 256;

/// Blocks until the work queued on `stream` has finished.
void synchronize(Device device, Stream stream = nullptr);

struct CpuInfo {
  std::string name;
  std::string vector_unit;  ///< The widest that estoc uses here: "avx512", "avx2" or "portable".
  int threads = 1;          ///< How many a call uses by default.
  std::int64_t l1_bytes = 0;
  std::int64_t l2_bytes = 0;
  std::int64_t l3_bytes = 0;
};

const CpuInfo& cpu_info();

struct GpuInfo {
  std::string name;
  int compute_capability = 0;  ///< Major * 10 + minor: 90 on an H100.
  int sm_count = 0;
  std::int64_t shared_bytes_per_sm = 0;
  std::int64_t shared_bytes_per_block = 0;  ///< The most that a kernel can opt in to.
  std::int64_t l2_bytes = 0;
  std::int64_t memory_bytes = 0;
  double clock_hertz = 0;  ///< The SMs' highest clock.
  double memory_bytes_per_second = 0;
};

/// Zero, and no error, without a driver or in a build without CUDA.
int gpu_count();

/// Asks the driver once per device. If there is no such GPU, the error says why.
const GpuInfo& gpu_info(int index = 0);

/// Blocks per cluster along each grid dimension.
struct ClusterShape {
  int x = 1;
  int y = 1;
  int z = 1;
};

/// How many such clusters can be active at once, for the manifest's entry named `kernel` or, without one, for a
/// kernel whose block fills an SM. A cluster stays inside one GPC, so this is often below SMs / blocks per cluster.
int max_active_clusters(ClusterShape cluster, int gpu_index = 0, std::string_view kernel = {});

}  // namespace estoc
