# The command and the Python package each link this in, so the shared library exports nothing of it.
add_library(estoc_checkpoint STATIC EXCLUDE_FROM_ALL scale_names.cpp scale_shapes.cpp)
estoc_target_defaults(estoc_checkpoint)
set_target_properties(estoc_checkpoint PROPERTIES UNITY_BUILD ON)
target_include_directories(estoc_checkpoint PUBLIC ..)
target_link_libraries(estoc_checkpoint PUBLIC estoc::estoc)
