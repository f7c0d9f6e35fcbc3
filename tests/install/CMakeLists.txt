# Each test builds consumer/ as a project of its own, in the way that steps.cmake describes.
find_package(Git REQUIRED)

function(add_consumer_test step)
  add_test(NAME install.${step} COMMAND ${CMAKE_COMMAND} -DSTEP=${step} -DSOURCE=${PROJECT_SOURCE_DIR}
    -DBUILD=${PROJECT_BINARY_DIR} -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/scratch -DGIT=${GIT_EXECUTABLE}
    -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_CXX_COMPILER} "-DFLAGS=${CMAKE_CXX_FLAGS}"
    -DCUDA_ROOT=${CUDAToolkit_BIN_DIR}/.. -DHAS_SIM=$<TARGET_EXISTS:estoc_sim> -DHAS_CLI=$<TARGET_EXISTS:estoc_cli>
    -P ${CMAKE_CURRENT_SOURCE_DIR}/steps.cmake)
  set_tests_properties(install.${step} PROPERTIES LABELS install ${ARGN})
endfunction()

add_consumer_test(fetch_content FIXTURES_SETUP built_without_cuda)
add_consumer_test(find_package_without_cuda FIXTURES_REQUIRED built_without_cuda)
if(ESTOC_INSTALL)
  add_consumer_test(find_package_of_this_build)
endif()
