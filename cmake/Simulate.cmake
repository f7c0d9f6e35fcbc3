# estoc_simulate_sources(TARGET FILE...): compiles .cu files as C++ and links the target to the simulator.
# A file's language is the same for all targets of a directory, so each goes in through a small .cpp file, and nvcc can
# still compile it for another target.
function(estoc_simulate_sources target)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source FILENAME name)
    string(MD5 unique "${source}")
    string(SUBSTRING ${unique} 0 8 unique)
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/simulated/${unique}/${name}.cpp)
    file(CONFIGURE OUTPUT ${wrapper} @ONLY CONTENT
      "#include <cuda_runtime.h>\n\n#include \"@source@\"  // NOLINT(bugprone-suspicious-include)\n")
    target_sources(${target} PRIVATE ${wrapper})
  endforeach()
  target_link_libraries(${target} PRIVATE estoc::sim)
endfunction()
