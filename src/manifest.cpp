#include "manifest.hpp"

#include "cuda/backend.hpp"
#include "message.hpp"

namespace estoc {
namespace detail {
namespace {

template <class Visit>
void for_each_kernel(const Manifest& entries, Visit visit) {
  for (const auto& kernel : entries.gemms) visit(*kernel);
  for (const auto& kernel : entries.quantizers) visit(*kernel);
  for (const auto& kernel : entries.dequantizers) visit(*kernel);
  for (const auto& kernel : entries.gemm_lists) visit(*kernel);
  for (const auto& kernel : entries.reductions) visit(*kernel);
}

}  // namespace

int Kernel::max_active_clusters(ClusterShape /*cluster*/, int /*gpu_index*/) const {
  fail<Error::Kind::unsupported>("max_active_clusters: kernel is \"", info_.name, "\", which does not run in clusters");
}

const Kernel* Manifest::find(std::string_view name) const {
  const Kernel* found = nullptr;
  for_each_kernel(*this, [&](const Kernel& kernel) {
    if (kernel.info().name == name) found = &kernel;
  });
  return found;
}

const QuantizeKernel& Manifest::quantizer_for(const QuantizeProblem& problem) const {
  for (const auto& kernel : quantizers) {
    if (kernel->info().device == problem.device.kind && kernel->refusal(problem).empty()) return *kernel;
  }
  fail<Error::Kind::unsupported>("quantize: no entry of the manifest serves this problem on ", problem.device);
}

const Manifest& manifest() {
  static const Manifest entries = [] {
    Manifest all;
    add_gpu_kernels(all);
    add_cpu_kernels(all);
    add_host_references(all);
    add_host_reference_reduce(all);
    return all;
  }();
  return entries;
}

}  // namespace detail

const std::vector<KernelInfo>& kernels() {
  static const std::vector<KernelInfo> infos = [] {
    std::vector<KernelInfo> all;
    detail::for_each_kernel(detail::manifest(), [&](const detail::Kernel& kernel) { all.push_back(kernel.info()); });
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
  const detail::Kernel* entry = detail::manifest().find(kernel);
  if (entry == nullptr) detail::fail("max_active_clusters: kernel is \"", kernel, "\", which is not in the manifest");
  return entry->max_active_clusters(cluster, gpu_index);
}

}  // namespace estoc
