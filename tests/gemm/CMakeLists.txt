# These tests are compiled once, and linked into one program for each device.
add_library(estoc_device_tests OBJECT
  cases_test.cpp differential_test.cpp entries_test.cpp options_test.cpp
  ../grouped/gradients_test.cpp ../grouped/grouped_test.cpp ../grouped/list_test.cpp
  ../quantize/dequantize_test.cpp ../quantize/entries_test.cpp ../quantize/quantize_test.cpp)
add_library(estoc_large_tests OBJECT large_test.cpp offsets_test.cpp)
add_library(estoc_test_problems STATIC entry_problems.cpp ../quantize/quantize_case.cpp)
target_include_directories(estoc_test_problems PRIVATE ${PROJECT_SOURCE_DIR}/src)
foreach(objects estoc_device_tests estoc_large_tests estoc_test_problems)
  estoc_target_defaults(${objects})
  target_link_libraries(${objects} PUBLIC estoc_test_support)
  # Nearly all their run time is in the harness and the library, and they compile faster this way.
  target_compile_options(${objects} PRIVATE -O1)
endforeach()

# The harness is named before the library because it calls into it.
set(runtime_tests streams_test.cpp ../grouped/graph_test.cpp)
set(cpu ../support/device_cpu.cpp)
set(cuda ../support/device_cuda.cpp)
estoc_add_test(gemm_tests SOURCES ${cpu} LIBRARIES estoc_device_tests estoc_test_problems estoc)
estoc_add_test(large_tests SOURCES ${cpu} LIBRARIES estoc_large_tests estoc_test_problems estoc LABEL large)
estoc_add_test(gemm_tests_gpu SOURCES ${cuda}
  LIBRARIES estoc_device_tests estoc_large_tests estoc_test_problems estoc LABEL gpu)
if(ESTOC_HAS_CUDA)
  target_sources(gemm_tests_gpu PRIVATE ${runtime_tests})
  target_link_libraries(gemm_tests_gpu PRIVATE CUDA::cudart_static)
endif()
if(TARGET estoc_simulated)
  estoc_add_test(gemm_tests_sim SOURCES ${cuda} ${runtime_tests}
    LIBRARIES estoc_device_tests estoc_test_problems estoc_simulated LABEL sim)
  target_compile_options(gemm_tests_sim PRIVATE -O1)

  # Earlier cards: an A100 runs all but the entries one by one, and a card with less shared memory runs those.
  add_test(NAME sim.AsSm80 COMMAND gemm_tests_sim --gtest_brief=1 --gtest_filter=-Gemm/*Entry.*)
  add_test(NAME sim.AsSm86 COMMAND gemm_tests_sim --gtest_brief=1 --gtest_filter=Gemm/*Entry.*:GemmCases.*-*/sm90_*)
  foreach(capability 80 86)
    set_tests_properties(sim.AsSm${capability} PROPERTIES LABELS sim ENVIRONMENT ESTOC_SIM_CC=${capability})
  endforeach()
endif()
