// The list of the operations, and of their kernels on the CPU. gpu_manifest.cpp lists those on the GPU.
#include "core/manifest.hpp"
#include "ops/attention/problem.hpp"
#include "ops/conv/problem.hpp"
#include "ops/gemm/problem.hpp"
#include "ops/moe/problem.hpp"
#include "ops/prepack/problem.hpp"
#include "ops/quantize/problem.hpp"
#include "ops/reduce/problem.hpp"
#include "ops/route/problem.hpp"

namespace estoc::detail {

void add_gpu_kernels(Manifest& manifest);
void add_cpu_gemm(Manifest& manifest);
void add_cpu_reference_gemm(Manifest& manifest);
void add_expand_first(Manifest& manifest);
void add_then_finish(Manifest& manifest);
void add_copy_rows(Manifest& manifest);
void add_quantize_first(Manifest& manifest);
void add_folded(Manifest& manifest);
void add_quantize_in_turn(Manifest& manifest, Device::Kind device);
void add_moe(Manifest& manifest, Device::Kind device);
void add_cpu_sort(Manifest& manifest);
void add_cpu_combine(Manifest& manifest);
void add_cpu_route(Manifest& manifest);
void add_cpu_prepack(Manifest& manifest);
void add_cpu_quantize(Manifest& manifest);
void add_cpu_reference_quantize(Manifest& manifest);
void add_cpu_reduce(Manifest& manifest);
void add_cpu_reference_reduce(Manifest& manifest);
void add_cpu_attention(Manifest& manifest);
void add_cpu_reference_attention(Manifest& manifest);
void add_cpu_conv(Manifest& manifest);
void add_cpu_reference_conv(Manifest& manifest);

std::span<const Operation> operations() {
  static constexpr Operation all[] = {GemmProblem::operation,
                                      QuantizeProblem::operation,
                                      DequantizeProblem::operation,
                                      GemmList::operation,
                                      ReduceProblem::operation,
                                      PrepackProblem::operation,
                                      SparsifyProblem::operation,
                                      MoeProblem::operation,
                                      SortProblem::operation,
                                      CombineProblem::operation,
                                      RouteProblem::operation,
                                      AttentionProblem::operation,
                                      AttentionBackwardProblem::operation,
                                      MergeAttentionProblem::operation,
                                      ConvProblem::operation,
                                      QuantizeBothProblem::operation};
  return all;
}

const Manifest& manifest() {
  static const Manifest entries = [] {
    Manifest all;
    // On each device, an operation's reference comes last. Wrappers follow all the kernels that they wrap.
    // The quantiser wraps the gather, and so meets each row once, however often it is picked.
    for (const auto add : {add_gpu_kernels,
                           add_cpu_gemm,
                           add_cpu_reference_gemm,
                           add_expand_first,
                           add_then_finish,
                           add_copy_rows,
                           add_quantize_first,
                           add_folded,
                           add_cpu_prepack,
                           add_cpu_quantize,
                           add_cpu_reference_quantize,
                           add_cpu_reduce,
                           add_cpu_reference_reduce,
                           add_cpu_sort,
                           add_cpu_combine,
                           add_cpu_route,
                           add_cpu_attention,
                           add_cpu_reference_attention,
                           add_cpu_conv,
                           add_cpu_reference_conv}) {
      add(all);
    }
    add_moe(all, Device::Kind::cpu);
    add_quantize_in_turn(all, Device::Kind::cpu);
    return all;
  }();
  return entries;
}

}  // namespace estoc::detail
