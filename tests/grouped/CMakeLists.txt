estoc_add_operation_tests(grouped
  SOURCES alignment_test.cpp fused_entries_test.cpp gradients_test.cpp grouped_test.cpp list_test.cpp
  RUNTIME graph_test.cpp)
estoc_add_test_as_card(GroupedAsSm80 grouped_tests_sim 80)
