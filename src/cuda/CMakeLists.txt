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

# The whole library, with the simulator as its GPU.
if(ESTOC_SIM AND TARGET estoc_sim)
  add_library(estoc_simulated STATIC $<TARGET_OBJECTS:estoc_core> ${HOST_sources})
  add_library(estoc::simulated ALIAS estoc_simulated)
  set_target_properties(estoc_simulated PROPERTIES EXPORT_NAME simulated)
  if(NOT ESTOC_INSTALL)
    # It takes minutes to compile, which a parent project should spend only if it links it.
    set_target_properties(estoc_simulated PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  estoc_target_defaults(estoc_simulated)
  estoc_backend_part(estoc_simulated)
  estoc_simulate_sources(estoc_simulated ${PORTABLE_sources} ${SM80_sources} ${SM89_sources} ${HOPPER_sources})
  if(ESTOC_TEST_RACES)
    estoc_instrument(estoc_simulated)
    # Checks of alignment add a fifth to the time of compiling a kernel, and `make sanitize` has them for these.
    target_compile_options(estoc_simulated PRIVATE -fno-sanitize=alignment)
  endif()
  # Its callers spend their time in the simulator, so more optimisation costs the build more than it saves them.
  target_compile_options(estoc_simulated PRIVATE $<$<OR:$<BOOL:${ESTOC_TEST_RACES}>,$<NOT:$<CONFIG:Debug>>>:-O1>)
  target_link_libraries(estoc_simulated PUBLIC estoc::headers estoc::sim PRIVATE OpenMP::OpenMP_CXX)

  # The two libraries define the same functions, so CMake is to refuse a target that links both.
  set_target_properties(estoc estoc_simulated PROPERTIES COMPATIBLE_INTERFACE_STRING ESTOC_LIBRARY)
  set_target_properties(estoc PROPERTIES INTERFACE_ESTOC_LIBRARY estoc)
  set_target_properties(estoc_simulated PROPERTIES INTERFACE_ESTOC_LIBRARY simulated)
endif()
