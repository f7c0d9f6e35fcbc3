estoc_sources(call.cpp layout.cpp reference/host.cpp)
estoc_gpu_sources(PORTABLE reference/device.cu)
