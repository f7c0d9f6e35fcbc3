estoc_add_test(core_tests
  SOURCES bad_groups_test.cpp bad_input_test.cpp bad_layer_test.cpp bad_rows_test.cpp packed_views_test.cpp
          views_test.cpp
  LIBRARIES estoc)
estoc_unity_build(core_tests)
target_include_directories(core_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)

# C++20 has no mdspan, but the CUDA toolkit does.
if(ESTOC_HAS_CUDA)
  estoc_add_test(mdspan_test SOURCES mdspan_test.cpp LIBRARIES estoc)
  # From CUDA 13 on, it is in a folder of its own.
  foreach(folder IN LISTS CUDAToolkit_INCLUDE_DIRS)
    target_include_directories(mdspan_test SYSTEM PRIVATE ${folder} ${folder}/cccl)
  endforeach()
endif()
