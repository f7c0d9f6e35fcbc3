find_package(OpenMP REQUIRED COMPONENTS CXX)

# Everything but the GPU back end, compiled once for the library and for its simulated twin.
add_library(estoc_core OBJECT
  arguments.cpp buffer.cpp device.cpp gemm.cpp gemm_check.cpp manifest.cpp overlap.cpp planner.cpp quantize.cpp
  tuning.cpp tuning_text.cpp view.cpp)
estoc_target_defaults(estoc_core)
target_include_directories(estoc_core PRIVATE .)
target_link_libraries(estoc_core PRIVATE estoc::headers OpenMP::OpenMP_CXX)
target_sources(estoc_core PRIVATE gemm_list.cpp group_check.cpp grouped_gemm.cpp launcher.cpp two_steps.cpp)
add_subdirectory(cpu)
add_subdirectory(reduce)

add_library(estoc $<TARGET_OBJECTS:estoc_core>)
add_library(estoc::estoc ALIAS estoc)
estoc_target_defaults(estoc)
target_include_directories(estoc PRIVATE .)
target_link_libraries(estoc PUBLIC estoc::headers PRIVATE OpenMP::OpenMP_CXX)
add_subdirectory(cuda)
