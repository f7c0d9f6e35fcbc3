if(NOT TARGET estoc_cli)
  return()
endif()

estoc_add_test(bench_test
  SOURCES attention_test.cpp bench_test.cpp conv_test.cpp layers_test.cpp suites_test.cpp trials_test.cpp
  LIBRARIES estoc_commands LABEL cli)
target_compile_options(bench_test PRIVATE -O1)

add_library(cli_stand_in MODULE stand_in.cpp)
estoc_target_defaults(cli_stand_in)

# The command is tested from outside, on files that NumPy and safetensors write. `make test` installs those.
find_package(Python3 COMPONENTS Interpreter)
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import ml_dtypes, numpy, pytest, safetensors"
  RESULT_VARIABLE python_is_lacking ERROR_QUIET)
if(python_is_lacking)
  message(WARNING "The command's tests are disabled: Python lacks the packages of scripts/requirements-test.txt")
endif()

file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  add_test(NAME cli.${name} COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider ${script})
  set_tests_properties(cli.${name} PROPERTIES LABELS cli ENVIRONMENT ESTOC=$<TARGET_FILE:estoc_cli>)
  if(python_is_lacking)
    set_tests_properties(cli.${name} PROPERTIES DISABLED ON)
  endif()
endforeach()
