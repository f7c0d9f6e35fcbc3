estoc_add_operation_tests(contraction
  SOURCES cases_test.cpp differential_test.cpp labelled.cpp ../reduce/strided.cpp
  RUNTIME graph_test.cpp)
estoc_add_test_as_card(ContractionAsSm80 contraction_tests_sim 80)
