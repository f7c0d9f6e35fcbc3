estoc_sources(
  axes.cpp call.cpp check.cpp cpu/driver.cpp cpu/entries.cpp cpu/patches.cpp reference/host.cpp)
estoc_gpu_sources(HOST cuda/cost_model.cpp cuda/plan.cpp)
estoc_gpu_sources(PORTABLE cuda/direct.cu cuda/entry.cu reference/device.cu)
