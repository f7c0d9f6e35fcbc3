estoc_add_test_library(gemm_test_problems STATIC entry_problems.cpp)
target_include_directories(gemm_test_problems PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(gemm_test_problems PRIVATE estoc_test_support)

# One kernel for each loader, mainloop, scheduler and epilogue. The race detector would treble the time of them all.
set(families
  sm90_e4m3_128x256_s? sm90_e4m3_128x128_s? sm90_e4m3_64x64_s6 sm90_e4m3_128x256_s?_mix sm90_e4m3_64x16_s?_swap_quant
  sm90_e4m3_64x64_s?_grouped sm90_e4m3_128x64_s?_fast sm90_bf16_128x256_c2x1_s? sm90_bf16_64x16_s?_swap_grouped
  sm90_bf16_128x256_s?_am_bn_grouped sm90_bf16_128x128_s?_list sm90_tf32_128x64_s?_swap_bn sm90_s8_64x16_s?_swap_scaled
  sm90_bf16_w4_64x16_s?_swap sm90_e4m3_w4_64x16_s?_swap sm90_bf16_64x16_s?_swap_sparse sm80_bf16_32x32_s?
  sm80_e4m3_32x32_s? sm80_f32_32x32_s? sm80_bf16_w4_32x128_s? sm80_bf16_32x32_s?_strided sm80_f32_4x4_direct)
list(TRANSFORM families PREPEND Gemm/*/)

estoc_add_operation_tests(gemm
  SOURCES allocator_test.cpp cases_test.cpp differential_test.cpp entries_test.cpp list_slices_test.cpp options_test.cpp
          picked_rows_test.cpp quantize_a_test.cpp scale_range_test.cpp
  LARGE large_test.cpp offsets_test.cpp
  RACES ${families}
  TOGETHER Gemm/Entry.*
  RUNTIME names_test.cpp streams_test.cpp
  LIBRARIES gemm_test_problems quantize_test_problems)

# An A100 runs all but the entries one by one, and a card with less shared memory runs those.
estoc_add_test_as_card(AsSm80 gemm_tests_sim 80 -Gemm/*Entry.*)
estoc_add_test_as_card(AsSm86 gemm_tests_sim 86 Gemm/*Entry.*:GemmCases.*-*/sm90_*)
