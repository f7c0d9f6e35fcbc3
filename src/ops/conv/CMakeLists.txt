estoc_sources(call.cpp check.cpp geometry.cpp phases.cpp reference/host.cpp)

estoc_gpu_sources(PORTABLE reference/device.cu)
