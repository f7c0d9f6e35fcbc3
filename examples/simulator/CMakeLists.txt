cmake_minimum_required(VERSION 3.22)
project(simulator_example LANGUAGES CXX)

if(NOT TARGET estoc::sim)
  find_package(estoc REQUIRED COMPONENTS sim)
endif()

add_executable(simulated_gemm)
estoc_simulate_sources(simulated_gemm gemm.cu)

option(FIND_RACES "Report data races, and the source lines of faults" ON)
if(FIND_RACES)
  estoc_instrument(simulated_gemm)
endif()
