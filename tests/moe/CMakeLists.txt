estoc_add_test_library(moe_test_problems STATIC layer_case.cpp layer_expected.cpp)
target_link_libraries(moe_test_problems PRIVATE estoc_test_support)

estoc_add_operation_tests(moe
  SOURCES combine_test.cpp layer_test.cpp sort_test.cpp
  RUNTIME graph_test.cpp one_token_test.cpp
  LIBRARIES moe_test_problems)
estoc_add_test_as_card(MoeAsSm80 moe_tests_sim 80)
