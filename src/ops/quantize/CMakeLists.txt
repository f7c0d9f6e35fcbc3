estoc_sources(call.cpp check.cpp in_turn.cpp scale_layout.cpp cpu/entries.cpp reference/host.cpp)
estoc_gpu_sources(PORTABLE cuda/dequantize.cu cuda/quantize.cu reference/device.cu)
