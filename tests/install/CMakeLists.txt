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

# The shared library, linked from the static one's objects to spare a second build.
if(NOT BUILD_SHARED_LIBS AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_library(estoc_shared SHARED ../support/empty.cpp)
  estoc_shared_library(estoc_shared)
  target_link_libraries(estoc_shared PRIVATE -Wl,--whole-archive $<TARGET_FILE:estoc> -Wl,--no-whole-archive estoc
    PUBLIC estoc::headers)
  add_test(NAME install.shared_library_exports COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DSTATIC=$<TARGET_FILE:estoc>
    -DSHARED=$<TARGET_SONAME_FILE:estoc_shared> -P ${CMAKE_CURRENT_SOURCE_DIR}/check_exports.cmake)
  set_tests_properties(install.shared_library_exports PROPERTIES LABELS install)
  estoc_add_test(shared_library_test SOURCES shared_library_test.cpp LIBRARIES estoc_shared LABEL install)
  target_compile_definitions(shared_library_test PRIVATE PROJECT_VERSION="${PROJECT_VERSION}")

  # That this links shows that all that custom_gemm needs is exported.
  if(ESTOC_HAS_CUDA)
    add_executable(custom_epilogue_shared $<TARGET_OBJECTS:custom_epilogue>)
    set_target_properties(custom_epilogue_shared PROPERTIES LINKER_LANGUAGE CXX)
    target_link_libraries(custom_epilogue_shared PRIVATE estoc_shared CUDA::cudart_static)
    add_test(NAME gpu.example.custom_epilogue_shared COMMAND custom_epilogue_shared)
    set_tests_properties(gpu.example.custom_epilogue_shared PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)
  endif()
endif()
