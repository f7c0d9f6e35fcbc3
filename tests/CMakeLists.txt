find_package(GTest REQUIRED)
include(GoogleTest)
include(TestFunctions.cmake)
estoc_optimize_lightly()
add_subdirectory(support)

# Every other folder with a CMakeLists.txt is one area of tests.
file(GLOB areas CONFIGURE_DEPENDS */CMakeLists.txt)
list(FILTER areas EXCLUDE REGEX "/support/CMakeLists.txt$")
foreach(area IN LISTS areas)
  cmake_path(GET area PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
