estoc_add_operation_tests(narrow
  SOURCES bad_input_test.cpp cases_test.cpp panels_test.cpp prepack_test.cpp quantize_test.cpp sparsify_test.cpp)
estoc_add_test_as_card(NarrowAsSm80 narrow_tests_sim 80)
