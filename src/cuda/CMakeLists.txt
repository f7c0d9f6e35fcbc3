# Kernels by the cards that can run them, and the host code around them. The portable ones have code of their own for
# Hopper, where those for sm_80 and sm_89 are compiled from the same PTX as other cards get.
set(portable_sources
  entries.cu prepare.cu quantize/dequantize.cu quantize/quantize.cu reduce/entry.cu sm80/f64.cu
  ../reference/device_gemm.cu ../reference/device_quantize.cu ../reference/device_reduce.cu)
set(sm80_sources sm80/narrow.cu sm80/wide.cu)
set(sm89_sources sm80/sm89_fp8.cu)
# The first five hold only host code, so any card can use them.
set(hopper_sources
  kernel_arguments.cu sm80/entry.cu hopper/arguments.cu hopper/entry.cu hopper/runner.cu
  hopper/bf16.cu hopper/f16.cu hopper/fp8_few_rows.cu hopper/fp8_grouped.cu hopper/fp8_many_rows.cu hopper/fp8_rare.cu
  hopper/tf32_and_integers.cu)
set(host_sources
  factor.cpp kernel_problem.cpp runtime.cpp hopper/cost_model.cpp hopper/memory_plan.cpp hopper/refusal.cpp
  reduce/plan.cpp)

function(estoc_backend_part target)
  target_include_directories(${target} PRIVATE ..)
  target_link_libraries(${target} PRIVATE estoc::headers)
endfunction()

if(ESTOC_HAS_CUDA)
  foreach(part portable sm80 sm89 hopper)
    string(TOUPPER ${part} cards)
    add_library(estoc_${part} OBJECT ${${part}_sources})
    estoc_cuda_target(estoc_${part} ${cards})
    estoc_backend_part(estoc_${part})
    target_sources(estoc PRIVATE $<TARGET_OBJECTS:estoc_${part}>)
  endforeach()
  target_sources(estoc_portable PRIVATE ${host_sources})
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
  estoc_simulate_sources(estoc_simulated ${portable_sources} ${sm80_sources} ${sm89_sources} ${hopper_sources})
  target_link_libraries(estoc_simulated PUBLIC estoc::headers estoc::sim PRIVATE OpenMP::OpenMP_CXX)
endif()
