estoc_sources(
  call.cpp check.cpp sequence_check.cpp cpu/backward.cpp cpu/entries.cpp cpu/forward.cpp cpu/tile.cpp reference/host.cpp)
estoc_gpu_sources(HOST cuda/backward_entries.cpp cuda/cost_model.cpp cuda/forward_entries.cpp cuda/tiling.cpp)
estoc_gpu_sources(PORTABLE
  cuda/backward_steps.cu cuda/merge.cu cuda/sm80/backward_bf16.cu cuda/sm80/backward_f16.cu
  cuda/sm80/decode.cu cuda/sm80/forward_bf16.cu cuda/sm80/forward_f16.cu reference/device.cu)
estoc_gpu_sources(HOPPER
  cuda/hopper/backward_bf16.cu cuda/hopper/backward_f16.cu cuda/hopper/forward_bf16.cu cuda/hopper/forward_f16.cu)
