# The command and the Python package each link this in, so the shared library exports nothing of it.
add_library(estoc_checkpoint STATIC EXCLUDE_FROM_ALL
  compressed_tensors.cpp config.cpp configured_block.cpp floats.cpp formats.cpp gptq_awq.cpp host_array.cpp layer.cpp
  packed_names.cpp scale_names.cpp scale_shapes.cpp weight.cpp)
estoc_target_defaults(estoc_checkpoint)
set_target_properties(estoc_checkpoint PROPERTIES UNITY_BUILD ON)
# Only the loops over codes are worth optimising further, and a first build should be short.
target_compile_options(estoc_checkpoint PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(host_array.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_include_directories(estoc_checkpoint PUBLIC ..)
target_link_libraries(estoc_checkpoint PUBLIC estoc::estoc)
