if(ESTOC_HAS_CUDA AND ESTOC_CHECK_WGMMA)
  add_library(serialized_wgmma OBJECT EXCLUDE_FROM_ALL serialized_wgmma.cu)
  estoc_cuda_target(serialized_wgmma)
  target_link_libraries(serialized_wgmma PRIVATE estoc::headers)
  add_test(NAME compile.serialized_wgmma COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DTARGET=serialized_wgmma
    "-DMESSAGE=error: ptxas serialised" -P ${CMAKE_CURRENT_SOURCE_DIR}/expect_build_failure.cmake)
  set_tests_properties(compile.serialized_wgmma PROPERTIES LABELS compile)
endif()
