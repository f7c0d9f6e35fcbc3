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
  # A variable that is never set would otherwise often find zeros on a fresh stack, and give the right result by luck.
  # GCC 12 has the option too, but it then mistakes members of some nested structs for padding, and zeroes them.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-ftrivial-auto-var-init=pattern>)
  target_link_libraries(${target} PRIVATE estoc::sim)
endfunction()

# estoc_instrument(TARGET): lets the simulator see every access of the target's kernels, to check them and to profile, and
# name their lines. It is the sanitizers' instrumentation without their libraries, so it cannot go with a sanitizer.
function(estoc_instrument target)
  # addr2line 2.40 names the wrong file for some lines of DWARF 5.
  set(options -fsanitize=thread,alignment -fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset
    "SHELL:-include estoc/sim/instrumented.hpp" -gdwarf-4 $<$<NOT:$<CONFIG:Debug,RelWithDebInfo>>:-g1>)
  # A struct that a call takes or returns is not instrumented, so calls such as make_float4 must be inlined.
  list(APPEND options $<$<NOT:$<CONFIG:Release,RelWithDebInfo,MinSizeRel>>:-O2>)
  # GCC would otherwise split a vector's access into its elements', or make one that the source does not.
  set(for_gcc -fno-tree-sra -fno-ipa-sra -fno-tree-loop-im -fno-tree-loop-distribute-patterns -Wno-tsan)
  # Accesses in two branches would otherwise become one, which has only one line.
  list(APPEND for_gcc -fno-crossjumping -fno-tree-tail-merge -fno-tree-sink -fno-tree-cselim -fno-code-hoisting)
  set(for_clang "SHELL:-mllvm -simplifycfg-sink-common=false" "SHELL:-mllvm -simplifycfg-hoist-common=false"
    "SHELL:-mllvm -enable-tail-merge=false")
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${options}>"
    "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:${for_gcc}>" "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:${for_clang}>")
  target_link_libraries(${target} PRIVATE estoc::sim_hooks)
endfunction()
