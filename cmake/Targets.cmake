# The settings of every target that this project compiles. None of them reaches a user's targets.
function(estoc_target_defaults target)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  # Designated initialisers leave fields out on purpose.
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wshadow -Wno-missing-field-initializers>)
  if(ESTOC_WERROR)
    target_compile_options(${target} PRIVATE
      $<$<COMPILE_LANGUAGE:CXX>:-Werror> $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
  endif()
endfunction()

# Builds the calling folder and those below it at -O1: tests and examples take longer to compile than to run. It reaches
# only host code, since nvcc optimises device code whatever its -O is.
function(estoc_optimize_lightly)
  foreach(flags CXX_FLAGS_RELEASE CXX_FLAGS_RELWITHDEBINFO CUDA_FLAGS_RELEASE CUDA_FLAGS_RELWITHDEBINFO)
    string(REGEX REPLACE "-O[23]" -O1 lighter "${CMAKE_${flags}}")
    set(CMAKE_${flags} "${lighter}" PARENT_SCOPE)
  endforeach()
endfunction()

# Compiles a target's sources as one file, so that they share their headers and template instances. The names in their
# unnamed namespaces must then differ, but one file's variables may shadow another's.
function(estoc_unity_build target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${target} PRIVATE -Wno-shadow $<$<CXX_COMPILER_ID:GNU>:-Wshadow=local>)
endfunction()

include(${CMAKE_CURRENT_LIST_DIR}/Architectures.cmake)
if(ESTOC_HAS_CUDA)
  estoc_wanted_cards(estoc_cards)
endif()

# A target with CUDA sources: for Hopper alone or, with PORTABLE, SM80 or SM89 after its name, for other cards too.
function(estoc_cuda_target target)
  estoc_target_defaults(${target})
  set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES OFF CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY None)
  target_link_libraries(${target} PRIVATE CUDA::cudart_static)
  estoc_gencode_flags(code "${ARGN}" ${estoc_cards})
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${code}>")
  if(ESTOC_CHECK_WGMMA)
    set(check sh ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check-wgmma.sh)
    set_property(TARGET ${target} PROPERTY CUDA_COMPILER_LAUNCHER ${check} ${CMAKE_CUDA_COMPILER_LAUNCHER})
  endif()
endfunction()
