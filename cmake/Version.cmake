# Sets estoc_version from the three macros of the header.
cmake_path(SET version_header NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../include/estoc/version.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_header})
file(STRINGS ${version_header} estoc_version REGEX "^#define ESTOC_VERSION_")
list(TRANSFORM estoc_version REPLACE ".* " "")
list(JOIN estoc_version . estoc_version)
