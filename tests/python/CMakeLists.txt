if(NOT TARGET estoc_python)
  return()
endif()

# The README's lines of C++, inside a program that gives them their operands.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md)
file(READ ${PROJECT_SOURCE_DIR}/README.md readme)
string(REGEX MATCH "```cpp\n([^`]*)```" block "${readme}")
file(CONFIGURE OUTPUT readme_lines.inc CONTENT "${CMAKE_MATCH_1}" @ONLY)
add_executable(readme_program readme_program.cpp)
estoc_target_defaults(readme_program)
target_include_directories(readme_program PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(readme_program PRIVATE estoc::estoc)

# Tests share the cores, so idle threads must not spin. They also share PyTorch's bytecode, which takes seconds to make.
set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python ESTOC_BUILD=${PROJECT_BINARY_DIR} OMP_WAIT_POLICY=passive
  PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=${PROJECT_BINARY_DIR}/bytecode)
file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  add_test(NAME python.${name} COMMAND ${Python_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider ${script})
  set_tests_properties(python.${name} PROPERTIES LABELS python SKIP_RETURN_CODE 5 ENVIRONMENT "${environment}")
endforeach()
if(TARGET CUDA::cudart_static)
  # It fills the GPU's memory.
  set_tests_properties(python.test_guest PROPERTIES RUN_SERIAL ON)
endif()
# The longest goes first.
set_tests_properties(python.test_install PROPERTIES COST 1000)
