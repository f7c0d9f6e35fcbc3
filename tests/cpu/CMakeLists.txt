find_package(OpenMP REQUIRED COMPONENTS CXX)
estoc_add_test(cpu_tests SOURCES codes_test.cpp conv_test.cpp cpu_test.cpp paths_test.cpp reference_test.cpp
  LIBRARIES estoc_on_cpu estoc_test_support estoc)
# They only call OpenMP's functions, and -fopenmp would rule out the precompiled headers.
target_link_libraries(cpu_tests PRIVATE ${OpenMP_CXX_LIBRARIES})
estoc_unity_build(cpu_tests)
target_include_directories(cpu_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)

add_test(NAME host.VectorUnits.ShareNoCodeWithOtherFiles
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:estoc_core>"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
set_tests_properties(host.VectorUnits.ShareNoCodeWithOtherFiles PROPERTIES LABELS host)
