cmake_minimum_required(VERSION 3.22)
include(cmake/Version.cmake)
project(estoc VERSION ${estoc_version} DESCRIPTION "Tensor-core linear algebra" LANGUAGES CXX)

include(GNUInstallDirs)
include(cmake/Options.cmake)
include(cmake/Targets.cmake)

add_library(estoc_headers INTERFACE)
add_library(estoc::headers ALIAS estoc_headers)
set_target_properties(estoc_headers PROPERTIES EXPORT_NAME headers)
target_compile_features(estoc_headers INTERFACE cxx_std_20)
target_include_directories(estoc_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

if(ESTOC_SIM)
  add_subdirectory(sim)
endif()

add_subdirectory(src)
include(cmake/SharedLibrary.cmake)

if(ESTOC_CLI)
  add_subdirectory(cli)
  add_subdirectory(tools/cost_model)
endif()

if(ESTOC_PYTHON)
  add_subdirectory(python)
endif()

if(ESTOC_INSTALL)
  include(cmake/Install.cmake)
endif()

if(ESTOC_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
