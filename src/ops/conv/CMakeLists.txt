estoc_sources(call.cpp check.cpp geometry.cpp phases.cpp reference/host.cpp cpu/direct.cpp cpu/entries.cpp
  cpu/implicit_gemm.cpp cpu/implicit_matrix.cpp cpu/numbering.cpp cpu/slices.cpp)

estoc_gpu_sources(PORTABLE reference/device.cu)
