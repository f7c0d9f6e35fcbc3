#include "core/manifest.hpp"

#include <charconv>
#include <cstdlib>

#include "core/message.hpp"
#include "cuda/backend.hpp"

namespace estoc {
namespace detail {
namespace {

/// A kernel's name around its stage count: "sm90_e4m3_64x16", 9 and "_swap".
struct StagedName {
  std::string_view before;
  int stages = 0;
  std::string_view after;

  explicit StagedName(std::string_view name) : before(name) {
    constexpr std::string_view mark = "_s";
    // A type, such as the s8 in "sm90_s8_128x128_s6", comes before the tile and is no count.
    const std::size_t start = name.find(mark, name.find('x'));
    if (start == std::string_view::npos) return;
    const char* const end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + start + mark.size(), end, stages);
    if (error != std::errc{} || stages < 1) return;
    before = name.substr(0, start);
    after = {stop, end};
  }
};

std::string_view kernel_part(std::string_view candidate) { return candidate.substr(0, candidate.find('/')); }

}  // namespace

const AnyKernel* Manifest::find(std::string_view candidate) const {
  for (const auto& kernel : kernels_) {
    if (kernel->info().name == kernel_part(candidate)) return kernel.get();
  }
  const StagedName wanted(kernel_part(candidate));
  const AnyKernel* nearest = nullptr;
  int least_distance = 0;
  for (const auto& kernel : kernels_) {
    const StagedName own(kernel->info().name);
    if (wanted.stages < 1 || own.stages < 1 || own.before != wanted.before || own.after != wanted.after) continue;
    const int distance = std::abs(own.stages - wanted.stages);
    if (nearest != nullptr && distance >= least_distance) continue;
    nearest = kernel.get();
    least_distance = distance;
  }
  return nearest;
}

std::string Manifest::current_name(std::string_view candidate) const {
  const AnyKernel* const kernel = find(candidate);
  if (kernel == nullptr) return std::string(candidate);
  return std::string(kernel->info().name).append(candidate.substr(kernel_part(candidate).size()));
}

void require_kernels_for(std::string_view call, Device device) {
  if (has_kernels_for(device)) return;
  const GpuInfo& gpu = gpu_info(device.index);
  fail<Error::Kind::device>(call, ": ", device, " (", gpu.name, ") is sm_", gpu.compute_capability,
                            ", but estoc has no kernel for a GPU before sm_80");
}

}  // namespace detail

bool has_kernels_for(Device device) {
  return device.kind == Device::Kind::cpu || gpu_info(device.index).compute_capability >= 80;
}

void load_kernels(Device device) {
  detail::require_kernels_for("load_kernels", device);
  if (device.kind == Device::Kind::cpu) return;
  const detail::gpu::DeviceScope current(device);
  for (const auto& kernel : detail::manifest().kernels()) kernel->preload(device);
  detail::gpu::load_modules();
}

const std::vector<KernelInfo>& kernels() {
  static const std::vector<KernelInfo> infos = [] {
    std::vector<KernelInfo> all;
    for (const detail::Operation& operation : detail::operations()) {
      for (const auto& kernel : detail::manifest().kernels()) {
        if (kernel->info().operation == operation.name && kernel->suffix().empty()) all.push_back(kernel->info());
      }
    }
    return all;
  }();
  return infos;
}

int max_active_clusters(ClusterShape cluster, int gpu_index, std::string_view kernel) {
  constexpr int most_blocks = 16;
  const auto in_range = [](int blocks) { return blocks >= 1 && blocks <= most_blocks; };
  if (!in_range(cluster.x) || !in_range(cluster.y) || !in_range(cluster.z) ||
      !in_range(cluster.x * cluster.y * cluster.z)) {
    detail::fail("max_active_clusters: cluster is ", Dims{cluster.x, cluster.y, cluster.z},
                 ", but a cluster holds 1 to ", most_blocks, " blocks");
  }
  if (kernel.empty()) return detail::gpu::max_active_full_clusters(cluster, gpu_index);
  const detail::AnyKernel* entry = detail::manifest().find(kernel);
  if (entry == nullptr) detail::fail("max_active_clusters: kernel is \"", kernel, "\", which is not in the manifest");
  return entry->max_active_clusters(cluster, gpu_index);
}

}  // namespace estoc
