# The kernels that every card from sm_80 on can run, those for Hopper alone, and the host code around them.
set(portable_sources entries.cu ../reference/device_gemm.cu ../reference/device_quantize.cu ../reference/device_reduce.cu)
set(hopper_sources
  prepare.cu hopper/arguments.cu hopper/entry.cu
  hopper/bf16.cu hopper/f16.cu hopper/fp8_few_rows.cu hopper/fp8_many_rows.cu hopper/fp8_mixed.cu)
set(host_sources runtime.cpp hopper/cost_model.cpp hopper/memory_plan.cpp)

function(estoc_backend_part target)
  target_include_directories(${target} PRIVATE ..)
  target_link_libraries(${target} PRIVATE estoc::headers)
endfunction()

if(ESTOC_HAS_CUDA)
  add_library(estoc_portable OBJECT ${portable_sources} ${host_sources})
  estoc_cuda_target(estoc_portable PORTABLE)
  add_library(estoc_hopper OBJECT ${hopper_sources})
  estoc_cuda_target(estoc_hopper)
  foreach(part estoc_portable estoc_hopper)
    estoc_backend_part(${part})
    target_sources(estoc PRIVATE $<TARGET_OBJECTS:${part}>)
  endforeach()
  set_target_properties(estoc PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(estoc PRIVATE CUDA::cudart_static)
else()
  target_sources(estoc PRIVATE absent.cpp)
endif()

# The whole library, with the simulator as its GPU. Only tests link it.
if(ESTOC_SIM AND ESTOC_TESTS AND TARGET estoc_sim)
  add_library(estoc_simulated STATIC $<TARGET_OBJECTS:estoc_core> ${host_sources})
  estoc_target_defaults(estoc_simulated)
  estoc_backend_part(estoc_simulated)
  estoc_simulate_sources(estoc_simulated ${portable_sources} ${hopper_sources})
  target_link_libraries(estoc_simulated PUBLIC estoc::headers estoc::sim PRIVATE OpenMP::OpenMP_CXX)
endif()
