estoc_add_operation_tests(reduce
  SOURCES cases_test.cpp differential_test.cpp reduce_case.cpp strided.cpp
  LARGE large_test.cpp
  RUNTIME graph_test.cpp)
estoc_add_test_as_card(ReduceAsSm80 reduce_tests_sim 80)

# The checks of arguments are the same for every device.
target_sources(reduce_tests PRIVATE checks_test.cpp)
target_include_directories(reduce_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
