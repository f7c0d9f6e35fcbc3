# The public headers compile alone, and together in both orders. They are seen as the simulator's build sees them, which
# leaves out the parts of arch/arch.hpp.
if(TARGET estoc_sim)
  set(root ${PROJECT_SOURCE_DIR}/include/estoc)
  file(GLOB headers CONFIGURE_DEPENDS ${root}/*.hpp ${root}/arch/arch.hpp ${root}/arch/types.hpp ${root}/kernel/custom_gemm.hpp
    ${root}/layout/*.hpp ${root}/numeric/*.hpp ${root}/tile/*.hpp)
  estoc_simulator_options(simulated)
  set(parse ${CMAKE_CXX_COMPILER} -std=c++20 -w -fsyntax-only -I${PROJECT_SOURCE_DIR}/include ${simulated} -xc++)
  add_test(NAME compile.headers.alone COMMAND ${parse} ${headers} COMMAND_EXPAND_LISTS)
  list(TRANSFORM headers PREPEND --include=)
  set(last ${CMAKE_CURRENT_SOURCE_DIR}/together.cpp)
  add_test(NAME compile.headers.forwards COMMAND ${parse} ${headers} ${last} COMMAND_EXPAND_LISTS)
  list(REVERSE headers)
  add_test(NAME compile.headers.backwards COMMAND ${parse} ${headers} ${last} COMMAND_EXPAND_LISTS)
  set_tests_properties(compile.headers.alone compile.headers.forwards compile.headers.backwards PROPERTIES LABELS compile)
endif()

if(ESTOC_HAS_CUDA AND ESTOC_CHECK_WGMMA)
  add_library(serialized_wgmma OBJECT EXCLUDE_FROM_ALL serialized_wgmma.cu)
  estoc_cuda_target(serialized_wgmma)
  target_link_libraries(serialized_wgmma PRIVATE estoc::headers)
  add_test(NAME compile.serialized_wgmma COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DTARGET=serialized_wgmma
    "-DMESSAGE=error: ptxas serialised" -P ${CMAKE_CURRENT_SOURCE_DIR}/expect_build_failure.cmake)
  set_tests_properties(compile.serialized_wgmma PROPERTIES LABELS compile)
endif()

# Kernels compile without the host's library, which would add a second to every file of them.
if(ESTOC_HAS_CUDA)
  foreach(kernel direct/kernel hopper/kernel sm80/kernel strided/kernel)
    cmake_path(GET kernel PARENT_PATH cards)
    add_test(NAME compile.no_host_library.${cards} COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 -M -x cu
      -I${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/include/estoc/kernel/gemm/${kernel}.hpp)
    set_tests_properties(compile.no_host_library.${cards} PROPERTIES LABELS compile
      FAIL_REGULAR_EXPRESSION "/(string|stdexcept|vector|error.hpp)[ \n]")
  endforeach()
endif()
