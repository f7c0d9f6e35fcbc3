# These tests are compiled once, and linked into one program for each device.
add_library(estoc_device_tests OBJECT
  cases_test.cpp differential_test.cpp entries_test.cpp options_test.cpp ../quantize/quantize_test.cpp)
add_library(estoc_large_tests OBJECT large_test.cpp)
foreach(objects estoc_device_tests estoc_large_tests)
  estoc_target_defaults(${objects})
  target_link_libraries(${objects} PUBLIC estoc_test_support)
  # Nearly all their run time is in the harness and the library, and they compile faster this way.
  target_compile_options(${objects} PRIVATE -O1)
endforeach()

# The harness is named before the library because it calls into it.
set(cpu ../support/device_cpu.cpp)
set(cuda ../support/device_cuda.cpp)
estoc_add_test(gemm_tests SOURCES ${cpu} LIBRARIES estoc_device_tests estoc_test_support estoc)
estoc_add_test(large_tests SOURCES ${cpu} LIBRARIES estoc_large_tests estoc_test_support estoc LABEL large)
estoc_add_test(gemm_tests_gpu SOURCES ${cuda}
  LIBRARIES estoc_device_tests estoc_large_tests estoc_test_support estoc LABEL gpu)
if(ESTOC_HAS_CUDA)
  target_sources(gemm_tests_gpu PRIVATE streams_test.cpp)
  target_link_libraries(gemm_tests_gpu PRIVATE CUDA::cudart_static)
endif()
if(TARGET estoc_simulated)
  estoc_add_test(gemm_tests_sim SOURCES ${cuda} streams_test.cpp
    LIBRARIES estoc_device_tests estoc_test_support estoc_simulated LABEL sim)
endif()
