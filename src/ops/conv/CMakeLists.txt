estoc_sources(call.cpp check.cpp geometry.cpp phases.cpp reference/host.cpp cpu/direct.cpp cpu/entries.cpp
  cpu/implicit_gemm.cpp cpu/implicit_matrix.cpp cpu/numbering.cpp cpu/slices.cpp)

estoc_gpu_sources(HOST
  cuda/gpu_conv.cpp cuda/matrices.cpp cuda/queue.cpp cuda/depthwise/entry.cpp cuda/gather/entry.cpp
  cuda/hopper/as_gemm.cpp cuda/hopper/entry.cpp cuda/patch/entry.cpp cuda/patch/tiling.cpp)
estoc_gpu_sources(HOPPER cuda/hopper/f16_and_bf16.cu cuda/hopper/others.cu)
estoc_gpu_sources(PORTABLE
  cuda/steps.cu cuda/depthwise/kernels.cu cuda/depthwise/sliding.cu cuda/gather/kernels.cu cuda/patch/kernels.cu
  reference/device.cu)
