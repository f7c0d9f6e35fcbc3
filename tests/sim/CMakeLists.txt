if(NOT ESTOC_SIM)
  return()
endif()

estoc_add_test(sim_tests LABEL sim)
estoc_simulate_sources(sim_tests cards_test.cu faults_test.cu pipeline_test.cu runtime_test.cu)

add_subdirectory(${PROJECT_SOURCE_DIR}/examples/simulator example)
estoc_target_defaults(simulated_gemm)
add_test(NAME sim.Example.IsRight COMMAND simulated_gemm)
add_test(NAME sim.Example.ExplainsItsMistake COMMAND simulated_gemm early-release)
set_tests_properties(sim.Example.IsRight sim.Example.ExplainsItsMistake PROPERTIES LABELS sim)
set_tests_properties(sim.Example.ExplainsItsMistake PROPERTIES PASS_REGULAR_EXPRESSION "while a wgmma still reads it")

# AddressSanitizer needs its run-time library, and cannot join ThreadSanitizer.
include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_FLAGS -fsanitize=address)
check_cxx_source_compiles("int main() {}" ESTOC_HAS_ADDRESS_SANITIZER)
if(ESTOC_HAS_ADDRESS_SANITIZER)
  estoc_add_test(sim_sanitizer_tests LABEL sim UNSHARED_HEADERS)
  estoc_simulate_sources(sim_sanitizer_tests sanitizer_test.cu)
  target_compile_options(sim_sanitizer_tests PRIVATE -fsanitize=address -O1)
  target_link_options(sim_sanitizer_tests PRIVATE -fsanitize=address)
endif()
