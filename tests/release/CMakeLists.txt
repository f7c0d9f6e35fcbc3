# What release 0.1.0 offered, and every later one must. Most of it is checked by compiling.
file(STRINGS headers-0.1.0.txt released_headers)
foreach(header IN LISTS released_headers)
  if(NOT EXISTS ${PROJECT_SOURCE_DIR}/include/${header})
    message(SEND_ERROR "<${header}> is gone, but release 0.1.0 offered it")
  endif()
endforeach()

estoc_add_test(release_test SOURCES callers_test.cpp numbers_and_layouts.cpp LIBRARIES estoc)

if(TARGET estoc_simulated)
  estoc_add_test(release_test_sim SOURCES kernel_names_test.cpp LIBRARIES estoc_simulated LABEL sim)
  estoc_simulate_sources(release_test_sim kernel_parts.cu)
  target_compile_definitions(release_test_sim PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}")
endif()

if(ESTOC_HAS_CUDA)
  add_library(release_device_names OBJECT device_only.cu)
  estoc_cuda_target(release_device_names)
  target_link_libraries(release_device_names PRIVATE estoc::headers)
endif()
