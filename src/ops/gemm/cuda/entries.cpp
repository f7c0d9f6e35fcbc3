#include "core/manifest.hpp"
#include "ops/gemm/cuda/hopper/entry.hpp"
#include "ops/gemm/cuda/tables.hpp"
#include "ops/gemm/in_panels.hpp"
#include "ops/gemm/panels.hpp"

namespace estoc::detail {

void add_hopper_list(Manifest& manifest, const HopperInstance& instance);
void add_sm80_gemm(Manifest& manifest, const Sm80Instance& instance);
const GemmKernel& add_sm80_widening_gemm(Manifest& manifest, const Sm80WideningInstance& instance);
void add_reorder_first(Manifest& manifest, const Kernel<GemmProblem>& kernel);
void add_strided_gemm(Manifest& manifest, StridedInstance instance);
void add_direct_gemm(Manifest& manifest, const DirectInstance& instance);

namespace {

/// The same kernels as a table's for bf16, as entries of their own.
template <std::span<const HopperInstance> (*Table)()>
std::span<const HopperInstance> in_f16() {
  static const std::vector<HopperInstance> instances = [] {
    std::vector<HopperInstance> all(Table().begin(), Table().end());
    for (HopperInstance& instance : all) instance.config.a = instance.config.b = DType::f16;
    return all;
  }();
  return instances;
}

}  // namespace

void add_gpu_gemm(Manifest& manifest) {
  for (const auto table :
       {hopper_fp8_many_rows, hopper_fp8_few_rows, hopper_fp8_rare, hopper_fp8_grouped, hopper_fp8_fast, hopper_bf16,
        in_f16<hopper_bf16>, hopper_tf32_and_integers, hopper_narrow_weights, in_f16<hopper_narrow_weights>,
        hopper_narrow_grouped, in_f16<hopper_narrow_grouped>, hopper_byte_activations, hopper_sparse_bf16,
        in_f16<hopper_sparse_bf16>, hopper_sparse_bytes}) {
    for (const HopperInstance& instance : table()) {
      if (instance.config.scheduler == Scheduler::list) {
        add_hopper_list(manifest, instance);
      } else {
        const HopperGemm& kernel = manifest.add<HopperGemm>(instance);
        if (instance.config.widens()) add_reorder_first(manifest, kernel);
      }
    }
  }
  for (const auto table : {sm80_wide, sm80_narrow, sm80_f64, sm89_fp8}) {
    for (const Sm80Instance& instance : table()) add_sm80_gemm(manifest, instance);
  }
  // The kernels so far take an FP8 weight by wider activations only as a copy, and those below never copy one.
  for (const Kernel<GemmProblem>* kernel : manifest.kernels_for<GemmProblem>()) {
    if (kernel->suffix().empty()) manifest.add<InPanels>(*kernel, has_fp8_weight);
  }
  for (const Sm80WideningInstance& instance : sm80_narrow_weights()) {
    add_reorder_first(manifest, add_sm80_widening_gemm(manifest, instance));
  }
  for (const StridedInstance& instance : strided_gemms()) add_strided_gemm(manifest, instance);
  for (const DirectInstance& instance : direct_gemms()) add_direct_gemm(manifest, instance);
}

}  // namespace estoc::detail
