estoc_sources(
  call.cpp check.cpp sequence_check.cpp cpu/backward.cpp cpu/entries.cpp cpu/forward.cpp cpu/tile.cpp reference/host.cpp)
estoc_gpu_sources(PORTABLE reference/device.cu)
