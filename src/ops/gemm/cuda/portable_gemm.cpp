#include "ops/gemm/cuda/portable_gemm.hpp"

#include "core/message.hpp"

namespace estoc::detail {
namespace {

bool limits_sms(const GemmProblem& problem, const GpuInfo& gpu) {
  return problem.limits.max_sms > 0 && problem.limits.max_sms < gpu.sm_count;
}

}  // namespace

double products_per_clock(const Arithmetic& arithmetic, int capability) {
  const bool data_centre = capability == 80 || capability / 10 == 9 || capability == 100;
  if (arithmetic.a == DType::f64) return !data_centre ? 2 : capability / 10 == 9 ? 128 : 64;
  if (arithmetic.a == DType::f32 && !arithmetic.tf32) return capability == 80 ? 64 : 128;
  const double halves = !data_centre ? 512 : capability == 80 ? 1024 : 2400;
  return halves * 2 / size_of(arithmetic.a);
}

int resident_ctas(const GpuInfo& gpu, int per_sm, int shared_bytes) {
  constexpr int reserved = 1024;  // The driver's, in each block.
  return max(min(per_sm, static_cast<int>(gpu.shared_bytes_per_sm / (shared_bytes + reserved))), 1);
}

std::string in_place_refusal(const GemmProblem& given, const Arithmetic& served, int tile_m, int tile_n) {
  if (std::string reason = KernelProblem(given).refusal(served, tile_m, tile_n); !reason.empty()) return reason;
  for (const auto& [name, operand] : {std::pair{"a", &given.a}, {"b", &given.b}}) {
    const Matrix& values = operand->values;
    if (values.type != served.a) return message(name, " is ", values.type, ", but it must be ", served.a);
    if (operand->scales.present()) return message(name, " has scales, but it must not");
    if (max(std::abs(values.row_stride), std::abs(values.column_stride)) > INT32_MAX / size_of(values.type)) {
      return message(name, " has a stride of 2 GiB or more, but only that of its batches may be so long");
    }
  }
  if (given.k == 0) return "K is 0, but it must be at least 1";
  if (given.grouping.present()) return "the problem has groups, but it must not";
  if (given.limits.batch_invariant) return "batch_invariant is set, and this kernel would round differently";
  return {};
}

void PortableGemm::preload(Device device) const {
  prepared_.get(gpu::DeviceScope(device).context(), [&] {
    if (!card_refusal(device).empty()) return false;
    check_cuda(cudaFuncSetAttribute(cta_.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, cta_.shared_bytes),
               "opting in to shared memory");
    return true;
  });
}

std::string PortableGemm::card_refusal(Device device) const {
  const GpuInfo& gpu = gpu_info(device.index);
  if (gpu.compute_capability < cta_.least_capability) {
    return message("the GPU is sm_", gpu.compute_capability, ", but it must be sm_", cta_.least_capability,
                   " or later");
  }
  if (gpu.shared_bytes_per_block < cta_.shared_bytes) {
    return message("a block can have ", gpu.shared_bytes_per_block, " bytes of shared memory, but it needs ",
                   cta_.shared_bytes);
  }
  return {};
}

/// CTAs spread over the SMs before they double up, so a limit on SMs is a limit on CTAs.
int PortableGemm::ctas_per_sm(const GemmProblem& problem, const GpuInfo& gpu) const {
  return limits_sms(problem, gpu) ? 1 : resident_ctas(gpu, cta_.per_sm, cta_.shared_bytes);
}

std::int64_t PortableGemm::capacity(const GemmProblem& problem, const GpuInfo& gpu) const {
  return limits_sms(problem, gpu) ? problem.limits.max_sms : gpu.sm_count * ctas_per_sm(problem, gpu);
}

std::vector<Schedule> PortableGemm::sliced_schedules(const GemmProblem& problem, std::int64_t tiles, int tile_k) const {
  const GpuInfo& gpu = gpu::usable(problem.device);
  std::vector<Schedule> all{{}};
  const UnslicedWork work{tiles, ceil_div(problem.k, tile_k), capacity(problem, gpu), ctas_per_sm(problem, gpu)};
  for (const int slices : slice_counts(problem, work)) all.push_back({.slices = slices});
  return all;
}

}  // namespace estoc::detail
