#include "cpu/info.hpp"

#include <omp.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>

#include <estoc/device.hpp>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace estoc {
namespace detail::cpu {
namespace {

VectorUnit detect_vector_unit() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  unsigned features = 0;
  unsigned unused = 0;
  const bool has_f16c = __get_cpuid(1, &unused, &unused, &features, &unused) != 0 && (features & bit_F16C) != 0;
  if (!has_f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return VectorUnit::portable;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? VectorUnit::avx512 : VectorUnit::avx2;
#else
  return VectorUnit::portable;
#endif
}

std::string model_name() {
  std::ifstream description("/proc/cpuinfo");
  for (std::string line; std::getline(description, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unnamed CPU";
}

/// The data cache of this level that one core sees, or 0. For L3, `sysconf` would add up all of a socket's.
std::int64_t listed_cache_bytes(int level) {
  for (int index = 0;; ++index) {
    const auto field = [index](const char* name) {
      std::string text;
      std::ifstream("/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index) + "/" + name) >> text;
      return text;
    };
    if (field("level").empty()) return 0;
    if (field("level") == std::to_string(level) && field("type") != "Instruction") {
      return std::strtoll(field("size").c_str(), nullptr, 10) * 1024;
    }
  }
}

/// Sandboxes often hide /sys.
std::int64_t cache_bytes(int level) {
  if (const std::int64_t listed = listed_cache_bytes(level); listed > 0) return listed;
#if defined(_SC_LEVEL1_DCACHE_SIZE)
  const int name = level == 1 ? _SC_LEVEL1_DCACHE_SIZE : level == 2 ? _SC_LEVEL2_CACHE_SIZE : _SC_LEVEL3_CACHE_SIZE;
  if (const std::int64_t bytes = sysconf(name); bytes > 0) return bytes;
#endif
  return 0;
}

}  // namespace

const char* name_of(VectorUnit unit) {
  switch (unit) {
    case VectorUnit::avx512: return "avx512";
    case VectorUnit::avx2: return "avx2";
    default: return "portable";
  }
}

VectorUnit widest_vector_unit() {
  static const VectorUnit unit = detect_vector_unit();
  return unit;
}

}  // namespace detail::cpu

const CpuInfo& cpu_info() {
  namespace cpu = detail::cpu;
  static const CpuInfo info{cpu::model_name(),     cpu::name_of(cpu::widest_vector_unit()),
                            omp_get_max_threads(), cpu::cache_bytes(1),
                            cpu::cache_bytes(2),   cpu::cache_bytes(3)};
  return info;
}

}  // namespace estoc
