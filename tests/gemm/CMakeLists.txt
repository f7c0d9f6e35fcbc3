estoc_add_test_library(gemm_test_problems STATIC entry_problems.cpp)
target_include_directories(gemm_test_problems PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(gemm_test_problems PRIVATE estoc_test_support)

estoc_add_operation_tests(gemm
  SOURCES allocator_test.cpp cases_test.cpp differential_test.cpp entries_test.cpp list_slices_test.cpp options_test.cpp
          picked_rows_test.cpp quantize_a_test.cpp scale_range_test.cpp
  LARGE large_test.cpp offsets_test.cpp
  RUNTIME names_test.cpp streams_test.cpp
  LIBRARIES gemm_test_problems quantize_test_problems)

# An A100 runs all but the entries one by one, and a card with less shared memory runs those.
estoc_add_test_as_card(AsSm80 gemm_tests_sim 80 -Gemm/*Entry.*)
estoc_add_test_as_card(AsSm86 gemm_tests_sim 86 Gemm/*Entry.*:GemmCases.*-*/sm90_*)
