# Parsing GoogleTest and the standard library would take half the time of a typical test file.
add_library(estoc_test_headers OBJECT empty.cpp)
estoc_test_defaults(estoc_test_headers UNSHARED_HEADERS)
target_precompile_headers(estoc_test_headers PRIVATE <gmock/gmock.h> <gtest/gtest.h>
  <algorithm> <array> <bit> <cmath> <cstring> <fstream> <functional> <numeric> <optional> <random> <span> <thread>)

# The harness. A program that uses it also links estoc_on_cpu or estoc_on_cuda, and a library.
estoc_add_test_library(estoc_test_support STATIC
  activations.cpp array.cpp factor.cpp gemm_case.cpp gemm_expected.cpp groups.cpp picked_rows.cpp quantized.cpp)
set_source_files_properties(activations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # A constant's name clashes.
# The tests spend their time in these loops.
set_source_files_properties(array.cpp factor.cpp gemm_expected.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O2> SKIP_PRECOMPILE_HEADERS ON)

estoc_add_test_library(estoc_on_cpu OBJECT device_cpu.cpp)
estoc_add_test_library(estoc_on_cuda OBJECT device_cuda.cpp)

if(ESTOC_HAS_CUDA)
  estoc_add_test_library(estoc_skip_without_hopper OBJECT skip_without_hopper.cpp)
  target_link_libraries(estoc_skip_without_hopper PRIVATE CUDA::cudart_static)
endif()
