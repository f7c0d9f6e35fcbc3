estoc_add_operation_tests(attention
  SOURCES attention_case.cpp cases_test.cpp checks_test.cpp differential_test.cpp planner_test.cpp
  LARGE large_test.cpp)
estoc_add_test_as_card(AttentionAsSm86 attention_tests_sim 86 *sm80*_f16_*)
