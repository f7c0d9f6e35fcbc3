estoc_add_operation_tests(conv
  SOURCES conv_case.cpp strided_array.cpp cases_test.cpp checks_test.cpp differential_test.cpp
  LARGE large_test.cpp)
estoc_add_test_as_card(ConvAsSm86 conv_tests_sim 86 ConvCases.*)
