# It reaches into the library, which a shared build does not allow.
if(NOT ESTOC_HAS_CUDA OR BUILD_SHARED_LIBS)
  return()
endif()

add_library(estoc_cost_model MODULE bridge.cpp)
estoc_target_defaults(estoc_cost_model)
target_include_directories(estoc_cost_model PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(estoc_cost_model PRIVATE estoc CUDA::cudart_static)
set_target_properties(estoc_cost_model PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT ESTOC_TESTS)
  set_target_properties(estoc_cost_model PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
