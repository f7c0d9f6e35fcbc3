estoc_add_test(tuning_test SOURCES operations_test.cpp tuning_test.cpp LIBRARIES estoc)
target_compile_definitions(tuning_test PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}")
