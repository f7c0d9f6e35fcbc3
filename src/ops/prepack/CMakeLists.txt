estoc_sources(call.cpp layout.cpp parts.cpp sorted_groups.cpp sparsify.cpp reference/host.cpp)
estoc_gpu_sources(PORTABLE reference/device.cu)
