estoc_add_test_library(quantize_test_problems STATIC quantize_case.cpp)
target_include_directories(quantize_test_problems PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(quantize_test_problems PRIVATE estoc_test_support)

estoc_add_operation_tests(quantize
  SOURCES both_test.cpp dequantize_test.cpp entries_test.cpp f64_test.cpp quantize_test.cpp
  LIBRARIES quantize_test_problems)
estoc_add_test_as_card(QuantizeAsSm80 quantize_tests_sim 80)
