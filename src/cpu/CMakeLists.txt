estoc_sources(codes.cpp fork.cpp info.cpp parts.cpp region.cpp threads.cpp)

# Optimised in every build type: vector/table.hpp relies on inlining. Only the multiply-adds that are written are fused.
function(estoc_add_vector_unit source)
  target_sources(estoc_core PRIVATE ${source})
  set(options -O3 -ffp-contract=off ${ARGN})
  set_source_files_properties(${source} TARGET_DIRECTORY estoc_core PROPERTIES COMPILE_OPTIONS "${options}")
endfunction()

estoc_add_vector_unit(vector/portable.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  target_compile_definitions(estoc_core PRIVATE ESTOC_X86_UNITS)
  set(avx2 -mavx2 -mfma -mf16c)
  estoc_add_vector_unit(vector/avx2.cpp ${avx2} -mtune=haswell)
  estoc_add_vector_unit(vector/avx512.cpp ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
endif()
