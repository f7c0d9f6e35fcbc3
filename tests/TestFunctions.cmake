# estoc_test_defaults(TARGET [UNSHARED_HEADERS]): the settings of everything compiled under tests/. A target with its own
# -O or -fsanitize must say UNSHARED_HEADERS: GCC ignores headers that were precompiled with other flags, or crashes.
function(estoc_test_defaults target)
  estoc_target_defaults(${target})
  # Otherwise libraries get -fPIC and programs -fPIE, which cannot share a precompiled header.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${target} PRIVATE estoc::headers GTest::gmock)
  if(NOT ARGV1 STREQUAL "UNSHARED_HEADERS")
    target_precompile_headers(${target} REUSE_FROM estoc_test_headers)
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:$<$<COMPILE_LANGUAGE:CXX>:-Wno-error=invalid-pch>>)
  endif()
endfunction()

# estoc_add_test_library(NAME OBJECT|STATIC SOURCE...): code that is compiled once for several test programs.
function(estoc_add_test_library name type)
  add_library(${name} ${type} ${ARGN})
  estoc_test_defaults(${name})
  estoc_unity_build(${name})
endfunction()

# estoc_add_test(NAME SOURCES ... [LIBRARIES ...] [LABEL label] [ENVIRONMENT NAME=VALUE] [UNSHARED_HEADERS]
# [SERIAL] [TOGETHER filter]): one GoogleTest program, labelled "host" by default. No other test runs beside a SERIAL
# one. Each test is a process, but for those that share costly fixtures and so run TOGETHER, in two.
function(estoc_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "UNSHARED_HEADERS;SERIAL" "LABEL;ENVIRONMENT;TOGETHER" "SOURCES;LIBRARIES")
  if(NOT arg_LABEL)
    set(arg_LABEL host)
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gtest_main)
  if(arg_UNSHARED_HEADERS)
    estoc_test_defaults(${name} UNSHARED_HEADERS)
  else()
    estoc_test_defaults(${name})
  endif()
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  list(TRANSFORM arg_ENVIRONMENT PREPEND "ENVIRONMENT;")
  if(arg_TOGETHER)
    set(others TEST_FILTER -${arg_TOGETHER})
    foreach(shard 0 1)
      add_test(NAME ${arg_LABEL}.${name}.shard${shard} COMMAND ${CMAKE_COMMAND} -E env GTEST_TOTAL_SHARDS=2
        GTEST_SHARD_INDEX=${shard} $<TARGET_FILE:${name}> --gtest_brief=1 --gtest_filter=${arg_TOGETHER})
      set_tests_properties(${arg_LABEL}.${name}.shard${shard} PROPERTIES LABELS ${arg_LABEL} ${arg_ENVIRONMENT})
    endforeach()
  endif()
  gtest_discover_tests(${name} ${others} TEST_PREFIX ${arg_LABEL}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS ${arg_LABEL} RUN_SERIAL ${arg_SERIAL} ${arg_ENVIRONMENT})
endfunction()

# estoc_add_operation_tests(NAME SOURCES ... [LARGE ...] [RUNTIME ...] [LIBRARIES ...]): the tests of an operation,
# compiled once and linked into NAME_tests for the CPU, NAME_tests_gpu and NAME_tests_sim. The LARGE sources need
# gigabytes, so they run on the GPU and in NAME_large_tests. The RUNTIME sources call the CUDA runtime, so they are
# compiled for the GPU and again for the simulator. With RACES FILTER..., only those tests run under the race detector.
# TOGETHER is as above, on the simulator.
function(estoc_add_operation_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TOGETHER" "SOURCES;LARGE;RUNTIME;LIBRARIES;RACES")
  estoc_add_test_library(${name}_test_objects OBJECT ${arg_SOURCES})
  # The harness comes before the library on the link line, because it calls into it.
  set(harness ${arg_LIBRARIES} estoc_test_support)
  estoc_add_test(${name}_tests LIBRARIES ${name}_test_objects estoc_on_cpu ${harness} estoc)
  estoc_add_test(${name}_tests_gpu LIBRARIES ${name}_test_objects estoc_on_cuda ${harness} estoc LABEL gpu)
  if(arg_LARGE)
    estoc_add_test_library(${name}_large_objects OBJECT ${arg_LARGE})
    estoc_add_test(${name}_large_tests LIBRARIES ${name}_large_objects estoc_on_cpu ${harness} estoc LABEL large)
    target_link_libraries(${name}_tests_gpu PRIVATE ${name}_large_objects)
  endif()
  if(ESTOC_HAS_CUDA)
    target_sources(${name}_tests_gpu PRIVATE ${arg_RUNTIME})
    target_link_libraries(${name}_tests_gpu PRIVATE CUDA::cudart_static)
  endif()
  if(TARGET estoc_simulated)
    if(arg_RACES)
      set(environment ENVIRONMENT ESTOC_SIM_INSTRUMENTED=0)
      list(JOIN arg_RACES : filter)
      add_test(NAME sim.${name}.races COMMAND ${name}_tests_sim --gtest_brief=1 --gtest_filter=${filter})
      set_tests_properties(sim.${name}.races PROPERTIES LABELS sim)
    endif()
    estoc_add_test(${name}_tests_sim SOURCES ${arg_RUNTIME} ${environment} TOGETHER ${arg_TOGETHER}
      LIBRARIES ${name}_test_objects estoc_on_cuda ${harness} estoc_simulated LABEL sim)
  endif()
endfunction()

# estoc_add_test_as_card(NAME PROGRAM CAPABILITY [FILTER]): runs a simulated program again, posing as an earlier card.
# Its kernels have already met the race detector, so this run goes without.
function(estoc_add_test_as_card name program capability)
  if(TARGET ${program})
    list(TRANSFORM ARGN PREPEND --gtest_filter= OUTPUT_VARIABLE filter)
    add_test(NAME sim.${name} COMMAND ${program} --gtest_brief=1 ${filter})
    set_tests_properties(sim.${name} PROPERTIES LABELS sim ENVIRONMENT "ESTOC_SIM_CC=${capability};ESTOC_SIM_INSTRUMENTED=0")
  endif()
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
    # nvcc parses GoogleTest three times for each file, and has no precompiled headers, so it gets one file.
    set(joined ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu)
    list(TRANSFORM arg_SOURCES PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE parts)
    set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/join_sources.cmake)
    add_custom_command(OUTPUT ${joined} DEPENDS ${script} ${parts} VERBATIM
      COMMAND ${CMAKE_COMMAND} "-DPARTS=${parts}" -DJOINED=${joined} -P ${script})
    estoc_add_test(${name}_gpu SOURCES ${joined} LIBRARIES estoc_skip_without_hopper ${library} LABEL gpu UNSHARED_HEADERS)
    target_include_directories(${name}_gpu PRIVATE .)
    estoc_cuda_target(${name}_gpu)
  endif()
endfunction()

# The options with which a compiler that a test runs finds the simulator's headers.
function(estoc_simulator_options result)
  set(${result} -DESTOC_SIMULATOR
    "-I$<JOIN:$<TARGET_PROPERTY:estoc::sim,INTERFACE_INCLUDE_DIRECTORIES>,$<SEMICOLON>-I>" PARENT_SCOPE)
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
    estoc_simulator_options(simulated)
    list(APPEND host ${simulated} -include cuda_runtime.h)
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
