estoc_sources(
  call.cpp check.cpp copy_rows.cpp folded.cpp in_panels.cpp list.cpp panels.cpp plan.cpp prepare_first.cpp
  then_finish.cpp reference/host.cpp
  cpu/boxes.cpp cpu/entries.cpp cpu/few_rows.cpp cpu/packed.cpp cpu/routines.cpp cpu/split_k.cpp cpu/tasks.cpp
  cpu/unpacked.cpp cpu/wide_range.cpp)

estoc_gpu_sources(HOST
  cuda/code_arithmetic.cpp cuda/entries.cpp cuda/kernel_arguments.cpp cuda/kernel_problem.cpp cuda/operands.cpp
  cuda/portable_gemm.cpp cuda/reorder_first.cpp cuda/slices.cpp cuda/direct/entry.cpp cuda/direct/mapping.cpp
  cuda/sm80/entry.cpp cuda/sm80/widening_entry.cpp cuda/strided/entry.cpp
  cuda/hopper/cost_model.cpp cuda/hopper/custom.cpp cuda/hopper/entry.cpp cuda/hopper/list.cpp
  cuda/hopper/memory_plan.cpp cuda/hopper/names.cpp cuda/hopper/offers.cpp cuda/hopper/refusal.cpp
  cuda/hopper/scale_maps.cpp)
estoc_gpu_sources(HOST cuda/hopper/custom_check.cpp cuda/hopper/custom_kernel.cpp)
estoc_gpu_sources(HOPPER
  cuda/hopper/narrow_weights.cu cuda/hopper/f16_and_bf16.cu cuda/hopper/byte_activations.cu cuda/hopper/fp8_fast.cu
  cuda/hopper/fp8_few_rows.cu cuda/hopper/fp8_grouped.cu cuda/hopper/fp8_many_rows.cu cuda/hopper/fp8_rare.cu
  cuda/hopper/narrow_grouped.cu cuda/hopper/sparse_weights.cu cuda/hopper/tf32_and_integers.cu)
estoc_gpu_sources(SM80 cuda/sm80/narrow.cu cuda/sm80/narrow_weights.cu cuda/sm80/wide.cu)
estoc_gpu_sources(SM89 cuda/sm80/sm89_fp8.cu)
estoc_gpu_sources(PORTABLE
  cuda/add_slices.cu cuda/reorder.cu cuda/row_copy.cu cuda/direct/kernels.cu cuda/sm80/f64.cu
  cuda/strided/kernels.cu reference/device.cu)
