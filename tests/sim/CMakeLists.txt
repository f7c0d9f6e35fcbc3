if(NOT ESTOC_SIM)
  return()
endif()

estoc_add_test(sim_tests LABEL sim)
estoc_simulate_sources(sim_tests faults_test.cu pipeline_test.cu runtime_test.cu)

# The sanitizer can join no other, and needs its run-time library.
include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_FLAGS -fsanitize=address)
check_cxx_source_compiles("int main() {}" ESTOC_HAS_ADDRESS_SANITIZER)
if(ESTOC_HAS_ADDRESS_SANITIZER)
  estoc_add_test(sim_sanitizer_tests LABEL sim)
  estoc_simulate_sources(sim_sanitizer_tests sanitizer_test.cu)
  target_compile_options(sim_sanitizer_tests PRIVATE -fsanitize=address -O1)
  target_link_options(sim_sanitizer_tests PRIVATE -fsanitize=address)
endif()
