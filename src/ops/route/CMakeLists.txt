estoc_sources(call.cpp check.cpp cpu/route.cpp)
estoc_gpu_sources(PORTABLE cuda/route.cu)
