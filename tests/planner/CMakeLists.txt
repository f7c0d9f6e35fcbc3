if(NOT TARGET estoc_cost_model)
  return()
endif()

find_package(Python3 COMPONENTS Interpreter)
add_test(NAME planner.fit_cost_model
  COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_fit_cost_model.py)
set_tests_properties(planner.fit_cost_model PROPERTIES LABELS planner SKIP_RETURN_CODE 5
  ENVIRONMENT "ESTOC_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts")
