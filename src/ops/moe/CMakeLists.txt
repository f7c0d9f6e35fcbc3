estoc_sources(call.cpp check.cpp steps.cpp cpu/combine.cpp cpu/sort.cpp)
estoc_gpu_sources(PORTABLE cuda/combine.cu cuda/sort.cu cuda/one_token/kernel.cu)
estoc_gpu_sources(HOST cuda/one_token/entry.cpp)
