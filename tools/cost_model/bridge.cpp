// The library's own cost model behind a C interface, so that scripts/fit_cost_model.py fits the very code that the
// planner runs. Only the two `measure` functions need a GPU.
#include <cstring>
#include <deque>
#include <vector>

#include "core/manifest.hpp"
#include "ops/gemm/cuda/hopper/entry.hpp"

namespace estoc::detail {
namespace {

std::deque<GpuInfo> gpus;
std::vector<CostInputs> trials;

const HopperGemm* kernel_of(const char* candidate) {
  return dynamic_cast<const HopperGemm*>(manifest().find(candidate));
}

Schedule schedule_of(std::string_view candidate) {
  constexpr std::string_view split = "/split";
  const std::size_t at = candidate.find(split);
  return {.split = at == std::string_view::npos ? 1 : candidate[at + split.size()] - '0',
          .stream_k = candidate.ends_with("/stream-k")};
}

/// A case of `estoc bench`: K is contiguous in both operands. The model reads no element, and no scale.
GemmProblem layer(const HopperGemmConfig& config, std::int64_t m, std::int64_t n, std::int64_t k) {
  void* const aligned = reinterpret_cast<void*>(workspace_alignment);
  const DType output = is_fp8(config.a) ? DType::bf16 : is_integer(config.a) ? DType::s32 : config.a;
  return {.device = Device::cuda(),
          .m = m,
          .n = n,
          .k = k,
          .a = {{aligned, config.a, 0, k, 1}},
          .b = {{aligned, config.b, 0, 1, k}},
          .d = {aligned, output, 0, n, 1}};
}

}  // namespace

extern "C" {

/// Fills in the SM count, the clock and the memory's rate. Returns false if there is no GPU.
bool measure_gpu(double* figures) {
  if (gpu_count() == 0) return false;
  figures[0] = gpu_info().sm_count;
  figures[1] = gpu_info().clock_hertz;
  figures[2] = gpu_info().memory_bytes_per_second;
  return true;
}

/// Returns 0 for a candidate that the model does not price.
int measure_active_clusters(const char* candidate) {
  const HopperGemm* const kernel = kernel_of(candidate);
  if (kernel == nullptr) return 0;
  return kernel->max_active_clusters({kernel->config().cluster_ctas() * schedule_of(candidate).split}, 0);
}

/// The GPU of the trials that are added next.
void use_gpu(int sm_count, double clock_hertz, double memory_bytes_per_second) {
  gpus.push_back(
      {.sm_count = sm_count, .clock_hertz = clock_hertz, .memory_bytes_per_second = memory_bytes_per_second});
}

/// Returns false if this build has no such kernel.
bool add_trial(const char* candidate, std::int64_t m, std::int64_t n, std::int64_t k, int active_clusters) {
  const HopperGemm* const kernel = kernel_of(candidate);
  if (kernel == nullptr) return false;
  const GemmProblem problem = kernel->in_kernel_terms(layer(kernel->config(), m, n, k)).typical();
  const WorkDivision work = divide_work(problem, kernel->config(), schedule_of(candidate), active_clusters);
  trials.push_back({problem, kernel->config(), kernel->instance().stages, work, &gpus.back()});
  return true;
}

/// Prices every trial. Returns false unless `values` has one number for each member of `CostCoefficients`.
bool estimate_trials(const double* values, std::size_t count, double* microseconds) {
  CostCoefficients coefficients;
  if (count * sizeof(double) != sizeof(coefficients)) return false;
  std::memcpy(static_cast<void*>(&coefficients), values, sizeof(coefficients));
  for (const CostInputs& trial : trials) *microseconds++ = estimate_microseconds(trial, coefficients);
  return true;
}
}

}  // namespace estoc::detail
