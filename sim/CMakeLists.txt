set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.71 CONFIG REQUIRED COMPONENTS context)
find_package(Threads REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/Simulate.cmake)

add_library(estoc_sim STATIC
  src/barriers.cpp src/cluster.cpp src/copy.cpp src/fiber.cpp src/machine.cpp src/mbarrier.cpp src/mma.cpp
  src/scheduler.cpp src/shared_memory.cpp src/tensor_core.cpp src/tensor_map.cpp src/tma.cpp src/warp.cpp src/wgmma.cpp
  src/runtime/context.cpp
  src/runtime/device.cpp src/runtime/errors.cpp src/runtime/launch.cpp src/runtime/memory.cpp src/runtime/stream.cpp
  src/watch/footprint.cpp src/watch/profile.cpp src/watch/races.cpp src/watch/requests.cpp src/watch/site.cpp
  src/watch/watch.cpp)
add_library(estoc::sim ALIAS estoc_sim)
set_target_properties(estoc_sim PROPERTIES EXPORT_NAME sim)
estoc_target_defaults(estoc_sim)
estoc_unity_build(estoc_sim)
target_link_libraries(estoc_sim PUBLIC estoc::headers PRIVATE Boost::context Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(estoc_sim PUBLIC ESTOC_SIMULATOR)
target_include_directories(estoc_sim PRIVATE src PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/cuda>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/estoc/sim/cuda>)

# Kernels reinterpret memory, say "#pragma unroll", and take tensor maps by value.
target_compile_options(estoc_sim
  PUBLIC "$<$<COMPILE_LANGUAGE:CXX>:-fno-strict-aliasing;-Wno-unknown-pragmas;-Wno-psabi>"
  PRIVATE -O2 -fno-semantic-interposition)
# Every build type needs a quick tensor core. It touches only the simulator's own buffers.
set_source_files_properties(src/tensor_core.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")

# What estoc_instrument links.
add_library(estoc_sim_hooks STATIC src/watch/tsan.cpp src/watch/ubsan.cpp)
add_library(estoc::sim_hooks ALIAS estoc_sim_hooks)
set_target_properties(estoc_sim_hooks PROPERTIES EXPORT_NAME sim_hooks)
estoc_target_defaults(estoc_sim_hooks)
target_include_directories(estoc_sim_hooks PRIVATE src)
target_link_libraries(estoc_sim_hooks PUBLIC estoc_sim)
