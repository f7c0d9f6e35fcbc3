estoc_gpu_sources(HOST context.cpp modules.cpp runtime.cpp)
estoc_gpu_sources(PORTABLE occupancy.cu repack.cu)

set(parts PORTABLE SM80 SM89 HOPPER)
foreach(part HOST ${parts})
  get_target_property(${part}_sources estoc ESTOC_${part}_SOURCES)
endforeach()

set_source_files_properties(${HOST_sources} PROPERTIES UNITY_GROUP host)

function(estoc_backend_part target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_include_directories(${target} PRIVATE ..)
  target_link_libraries(${target} PRIVATE estoc::headers)
endfunction()

if(ESTOC_HAS_CUDA)
  foreach(part IN LISTS parts)
    string(TOLOWER estoc_${part} objects)
    add_library(${objects} OBJECT ${${part}_sources})
    estoc_cuda_target(${objects} ${part})
    estoc_backend_part(${objects})
    target_sources(estoc PRIVATE $<TARGET_OBJECTS:${objects}>)
  endforeach()
  target_sources(estoc_portable PRIVATE ${HOST_sources})
  target_compile_options(estoc_portable PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:-include;${CMAKE_CURRENT_SOURCE_DIR}/module_anchor.hpp>")
  set_target_properties(estoc PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(estoc PRIVATE CUDA::cudart_static)
else()
  target_sources(estoc PRIVATE absent.cpp)
endif()

# The whole library, with the simulator as its GPU. Only tests link it.
if(ESTOC_SIM AND ESTOC_TESTS AND TARGET estoc_sim)
  add_library(estoc_simulated STATIC $<TARGET_OBJECTS:estoc_core> ${HOST_sources})
  estoc_target_defaults(estoc_simulated)
  estoc_backend_part(estoc_simulated)
  # Its tests spend their time in the simulator, so more optimisation costs the build more than it saves them.
  target_compile_options(estoc_simulated PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
  estoc_simulate_sources(estoc_simulated ${PORTABLE_sources} ${SM80_sources} ${SM89_sources} ${HOPPER_sources})
  target_link_libraries(estoc_simulated PUBLIC estoc::headers estoc::sim PRIVATE OpenMP::OpenMP_CXX)
endif()
