#include "device_command.hpp"

#include <estoc/device.hpp>
#include <estoc/error.hpp>

#include "text.hpp"

namespace estoc::cli {
namespace {

std::string size_text(std::int64_t bytes) {
  if (bytes == 0) return "unknown";
  auto amount = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KiB", "MiB"}) {
    if (amount < 1024) return text("{:.4g} {}", amount, unit);
    amount /= 1024;
  }
  return text("{:.3g} GiB", amount);
}

void print_fact(std::string_view name, const std::string& value) { print_line("  {:<24}{}", name, value); }

void print_cpu() {
  const CpuInfo& cpu = cpu_info();
  print_line("cpu: {}", cpu.name);
  print_fact("vector unit", cpu.vector_unit);
  print_fact("threads", text("{}", cpu.threads));
  print_fact("L1 data cache", size_text(cpu.l1_bytes));
  print_fact("L2 cache", size_text(cpu.l2_bytes));
  print_fact("L3 cache", size_text(cpu.l3_bytes));
}

void print_clusters(int index) {
  print_line("  most active clusters, when a block fills an SM:");
  for (const int blocks : {1, 2, 3, 4, 6, 8, 16}) {
    std::string answer;
    try {
      const int clusters = max_active_clusters({.x = blocks}, index);
      answer = text("{} ({} SMs)", clusters, clusters * blocks);
    } catch (const Error& error) {
      answer = error.what();
    }
    print_fact(text("  of {} block{}", blocks, blocks == 1 ? "" : "s"), answer);
  }
}

void print_gpu(int index) {
  const GpuInfo& gpu = gpu_info(index);
  print_line("cuda:{}: {}", index, gpu.name);
  print_fact("compute capability", text("{}.{}", gpu.compute_capability / 10, gpu.compute_capability % 10));
  print_fact("SMs", text("{} at up to {:.0f} MHz", gpu.sm_count, gpu.clock_hertz / 1e6));
  print_fact("shared memory", text("{} per SM, {} per block", size_text(gpu.shared_bytes_per_sm),
                                   size_text(gpu.shared_bytes_per_block)));
  print_fact("L2 cache", size_text(gpu.l2_bytes));
  print_fact("memory", text("{} at {:.0f} GB/s", size_text(gpu.memory_bytes), gpu.memory_bytes_per_second / 1e9));
  print_clusters(index);
}

}  // namespace

int run_device() {
  print_cpu();
  for (int index = 0; index < gpu_count(); ++index) print_gpu(index);
  try {
    gpu_info();
  } catch (const Error& why_none) {
    print_line("no GPU: {}", why_none.what());
  }
  return 0;
}

}  // namespace estoc::cli
