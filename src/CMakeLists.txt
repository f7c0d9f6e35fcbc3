find_package(OpenMP REQUIRED COMPONENTS CXX)

# Everything but the GPU back end, compiled once for the library and for its simulated twin.
add_library(estoc_core OBJECT)
set_target_properties(estoc_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
estoc_target_defaults(estoc_core)
target_include_directories(estoc_core PRIVATE .)
target_link_libraries(estoc_core PRIVATE estoc::headers OpenMP::OpenMP_CXX)

add_library(estoc $<TARGET_OBJECTS:estoc_core>)
add_library(estoc::estoc ALIAS estoc)
estoc_target_defaults(estoc)
target_include_directories(estoc PRIVATE .)
target_link_libraries(estoc PUBLIC estoc::headers PRIVATE OpenMP::OpenMP_CXX)

# estoc_sources(FILE...): adds to the library. Most of a small file's compilation goes on the standard headers, so the
# files of one folder are compiled as one.
function(estoc_sources)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  target_sources(estoc_core PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} TARGET_DIRECTORY estoc_core PROPERTIES UNITY_GROUP ${folder})
endfunction()

# estoc_gpu_sources(PART FILE...): adds to the GPU back end. PART is the cards that can run the files' kernels:
#   PORTABLE     any from sm_80 on, with code of their own for Hopper
#   SM80, SM89   those and later ones, all from the same PTX
#   HOPPER       sm_90a alone
#   HOST         none, for files without kernels
function(estoc_gpu_sources part)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  set_property(TARGET estoc APPEND PROPERTY ESTOC_${part}_SOURCES ${ARGN})
endfunction()

estoc_sources(
  core/arguments.cpp core/buffer.cpp core/device.cpp core/group_check.cpp core/kernel.cpp core/manifest.cpp
  core/list_overlap.cpp core/overlap.cpp core/row_check.cpp core/scaled.cpp core/scaled_check.cpp core/tuning.cpp
  core/tuning_text.cpp core/view.cpp core/workspace.cpp ops/manifest.cpp)
estoc_gpu_sources(HOST ops/gpu_manifest.cpp)
foreach(folder checkpoint cpu ops/attention ops/contraction ops/conv ops/gemm ops/moe ops/prepack ops/quantize
               ops/reduce ops/route cuda)
  add_subdirectory(${folder})
endforeach()
