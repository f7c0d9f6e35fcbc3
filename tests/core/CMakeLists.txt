estoc_add_test(core_tests SOURCES bad_groups_test.cpp bad_input_test.cpp views_test.cpp LIBRARIES estoc)
target_include_directories(core_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(core_tests PRIVATE -O1)
