# The harness. A program that uses it also compiles device_cpu.cpp or device_cuda.cpp, and links a library.
add_library(estoc_test_support STATIC
  activations.cpp array.cpp gemm_case.cpp gemm_expected.cpp groups.cpp quantized.cpp)
estoc_target_defaults(estoc_test_support)
target_include_directories(estoc_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(estoc_test_support PUBLIC estoc::headers GTest::gtest)
