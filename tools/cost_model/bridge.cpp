// The library's own cost model behind a C interface, so that scripts/fit_cost_model.py fits the very code that the
// planner runs. Only the two `measure` functions need a GPU.
#include <algorithm>
#include <charconv>
#include <cstring>
#include <deque>
#include <vector>

#include "core/manifest.hpp"
#include "ops/gemm/cuda/priced_gemm.hpp"

namespace estoc::detail {
namespace {

struct Trial {
  const PricedGemm* kernel;
  GemmProblem problem;
  Schedule schedule;
  const GpuInfo* gpu;
  int active_clusters;
};

/// A type or a format of `estoc bench`.
struct Form {
  std::string_view name;
  DType a;
  DType b = a;
  std::int64_t group = 0;  // Of a prepacked weight.
};

constexpr Form forms[] = {{"f64", DType::f64},
                          {"f32", DType::f32},
                          {"tf32", DType::f32},
                          {"f16", DType::f16},
                          {"bf16", DType::bf16},
                          {"e4m3", DType::e4m3},
                          {"e5m2", DType::e5m2},
                          {"s8", DType::s8},
                          {"u8", DType::u8},
                          {"u4", DType::bf16, DType::u4, 128},
                          {"u4-g32", DType::bf16, DType::u4, 32},
                          {"mxfp4", DType::bf16, DType::e2m1, 32},
                          {"nvfp4", DType::bf16, DType::e2m1, 16},
                          {"w8a16", DType::bf16, DType::e4m3, 128},
                          {"s8a16", DType::bf16, DType::s8, 128},
                          {"s4a8", DType::e4m3, DType::s4, 128},
                          {"sparse-bf16", DType::bf16},
                          {"sparse-e4m3", DType::e4m3}};

std::deque<GpuInfo> gpus;
GemmProblem latest;
std::vector<Trial> trials;

const PricedGemm* kernel_of(const char* candidate) {
  return dynamic_cast<const PricedGemm*>(manifest().find(candidate));
}

Schedule schedule_of(std::string_view candidate) {
  const auto count_after = [&](std::string_view mark) {
    int count = 1;
    const std::size_t at = candidate.find(mark);
    if (at != std::string_view::npos)
      std::from_chars(&candidate[at + mark.size()], std::to_address(candidate.end()), count);
    return count;
  };
  return {count_after("/split"), candidate.ends_with("/stream-k"), count_after("/slices")};
}

/// Packed, as `estoc bench` makes its operands. The models read no element, and no scale.
Matrix packed(DType type, std::int64_t batches, std::int64_t rows, std::int64_t columns, bool transposed) {
  const std::int64_t row_stride = transposed ? 1 : columns, column_stride = transposed ? rows : 1;
  return {reinterpret_cast<void*>(workspace_alignment), type, batches == 1 ? 0 : rows * columns,
          rows == 1 ? 0 : row_stride, columns == 1 ? 0 : column_stride};
}

}  // namespace

extern "C" {

/// Fills in the figures that `use_gpu` takes. Returns false if there is no GPU.
bool measure_gpu(double* figures) {
  if (gpu_count() == 0) return false;
  const GpuInfo& gpu = gpu_info();
  std::ranges::copy(
      std::initializer_list<double>{static_cast<double>(gpu.compute_capability), static_cast<double>(gpu.sm_count),
                                    static_cast<double>(gpu.shared_bytes_per_sm), gpu.clock_hertz,
                                    gpu.memory_bytes_per_second},
      figures);
  return true;
}

/// Returns 0 for a kernel that does not run in clusters.
int measure_active_clusters(const char* candidate) {
  return kernel_of(candidate)->active_clusters(schedule_of(candidate), 0);
}

/// The GPU of the trials that are added next.
void use_gpu(const double* figures) {
  gpus.push_back({.compute_capability = static_cast<int>(figures[0]),
                  .sm_count = static_cast<int>(figures[1]),
                  .shared_bytes_per_sm = static_cast<std::int64_t>(figures[2]),
                  .clock_hertz = figures[3],
                  .memory_bytes_per_second = figures[4]});
}

/// The problem of the trials that are added next, as `estoc bench` names it. Returns false for an unknown type.
bool use_problem(const char* type_name, std::int64_t batches, std::int64_t m, std::int64_t n, std::int64_t k,
                 const char* order) {
  const auto form = std::ranges::find(forms, std::string_view(type_name), &Form::name);
  if (form == std::end(forms)) return false;
  const DType type = form->a;
  const DType output = is_fp8(type) ? DType::bf16 : is_integer(type) ? DType::s32 : type;
  latest = {.device = Device::cuda(),
            .batches = batches,
            .m = m,
            .n = n,
            .k = k,
            .a = {packed(type, batches, m, k, order[0] == 't')},
            .b = {packed(form->b, batches, k, n, order[1] == 't')},
            .d = packed(output, batches, m, n, false),
            .math = form->name == "tf32" ? Math::tf32 : Math::ieee};
  ScaledMatrix& b = latest.b;
  if (form->name.starts_with("sparse")) b.sparse = MatrixAxis::rows;
  if (form->group > 0) {
    b.scales = packed(DType::bf16, batches, ceil_div(k, form->group), n, false);
    b.rows.block = form->group;
    b.shuffled = MatrixAxis::rows;
    b.for_fp8 = is_fp8(type);
  }
  return true;
}

/// Returns false if this build has no such kernel.
bool add_trial(const char* candidate, int active_clusters) {
  const PricedGemm* const kernel = kernel_of(candidate);
  if (kernel != nullptr) trials.push_back({kernel, latest, schedule_of(candidate), &gpus.back(), active_clusters});
  return kernel != nullptr;
}

/// Prices every trial. Returns false unless `values` has one number for each member of `CostCoefficients`.
bool estimate_trials(const double* values, std::size_t count, double* microseconds) {
  CostCoefficients coefficients;
  if (count * sizeof(double) != sizeof(coefficients)) return false;
  std::memcpy(static_cast<void*>(&coefficients), values, sizeof(coefficients));
  for (const Trial& trial : trials) {
    *microseconds++ =
        trial.kernel->price(trial.problem, trial.schedule, {*trial.gpu, trial.active_clusters, coefficients});
  }
  return true;
}
}

}  // namespace estoc::detail
