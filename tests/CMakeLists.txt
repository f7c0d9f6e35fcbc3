find_package(GTest REQUIRED)
include(GoogleTest)

# estoc_add_test(NAME SOURCES ... [LIBRARIES ...] [LABEL label]): one GoogleTest program, labelled "host" by default.
function(estoc_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;LIBRARIES")
  if(NOT arg_LABEL)
    set(arg_LABEL host)
  endif()
  add_executable(${name} ${arg_SOURCES})
  estoc_target_defaults(${name})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE estoc::headers ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  gtest_discover_tests(${name} TEST_PREFIX ${arg_LABEL}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS ${arg_LABEL})
endfunction()

# estoc_add_device_test(NAME SOURCES ... [LIBRARY]): the same .cu files as NAME_sim, on the simulator, and as NAME_gpu,
# whose tests are skipped without a Hopper GPU. LIBRARY links each to its own build of the library.
function(estoc_add_device_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "LIBRARY" "" "SOURCES")
  if(arg_LIBRARY)
    set(simulated_library estoc_simulated)
    set(library estoc)
  endif()
  if(ESTOC_SIM)
    estoc_add_test(${name}_sim LIBRARIES ${simulated_library} LABEL sim)
    estoc_simulate_sources(${name}_sim ${arg_SOURCES})
  endif()
  if(ESTOC_HAS_CUDA)
    estoc_add_test(${name}_gpu SOURCES ${arg_SOURCES} ${PROJECT_SOURCE_DIR}/tests/support/skip_without_hopper.cpp
      LIBRARIES ${library} LABEL gpu)
    estoc_cuda_target(${name}_gpu)
  endif()
endfunction()

# estoc_add_compile_failure_test(NAME SOURCE file DEFINE macro RULE regex [RAW]): with the macro defined, the file must
# fail to compile, naming the rule in the first three lines. It runs under the host compiler, which builds a .cu file
# for the simulator, and under nvcc in a CUDA build. With RAW, every line that nvcc prints counts.
function(estoc_add_compile_failure_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "RAW" "SOURCE;DEFINE;RULE" "")
  cmake_path(ABSOLUTE_PATH arg_SOURCE)
  set(common -std=c++20 -I${PROJECT_SOURCE_DIR}/include -D${arg_DEFINE})
  set(compilers "")
  set(host ${CMAKE_CXX_COMPILER} ${common} -fsyntax-only -xc++)
  if(NOT arg_SOURCE MATCHES "\\.cu$")
    list(APPEND compilers host)
  elseif(TARGET estoc::sim)
    list(APPEND compilers host)
    list(APPEND host -DESTOC_SIMULATOR -include cuda_runtime.h
      "-I$<JOIN:$<TARGET_PROPERTY:estoc::sim,INTERFACE_INCLUDE_DIRECTORIES>,$<SEMICOLON>-I>")
  endif()
  if(ESTOC_HAS_CUDA)
    list(APPEND compilers nvcc)
    set(nvcc ${CMAKE_CUDA_COMPILER} ${common} -x cu -arch=sm_90a --ptx -o ${name}.ptx)
    set(nvcc_is_raw ${arg_RAW})
  endif()
  foreach(compiler IN LISTS compilers)
    add_test(NAME compile.${name}.${compiler}
      COMMAND ${CMAKE_COMMAND} "-DCOMMAND=${${compiler}};${arg_SOURCE}" "-DRULE=${arg_RULE}"
        -DRAW=${${compiler}_is_raw} -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/expect_compile_failure.cmake)
    set_tests_properties(compile.${name}.${compiler} PROPERTIES LABELS compile)
  endforeach()
endfunction()

# Every folder with a CMakeLists.txt is one area of tests.
file(GLOB areas CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(area IN LISTS areas)
  cmake_path(GET area PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
