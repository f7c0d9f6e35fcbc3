# Gives a shared library estoc's soname, and hides all but the symbols that exports.map lists.
function(estoc_shared_library target)
  # A minor release may add fields to the options, which changes their size.
  set_target_properties(${target} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  if(NOT APPLE AND NOT WIN32 AND NOT ARGV1 STREQUAL "EXPORT_ALL")
    target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${exports})
  endif()
endfunction()

if(BUILD_SHARED_LIBS AND ESTOC_TESTS)
  estoc_shared_library(estoc EXPORT_ALL)  # Some tests call into detail.
elseif(BUILD_SHARED_LIBS)
  estoc_shared_library(estoc)
endif()
