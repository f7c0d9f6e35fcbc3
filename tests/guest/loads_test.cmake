# Under PDL the previous kernel may still be writing, and ptxas may move a non-coherent load above the wait for it. No run
# shows that reliably, so this test reads the sources for whatever makes such a load.
cmake_minimum_required(VERSION 3.22)
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../..)
file(GLOB_RECURSE sources RELATIVE ${root} ${root}/include/*.hpp ${root}/src/*.cu ${root}/src/*.hpp)
set(found)
foreach(source IN LISTS sources)
  file(READ ${root}/${source} code)
  string(REGEX REPLACE "//[^\n]*" "" code "${code}")
  string(REGEX MATCHALL "__ldg|__restrict__|ld\\.global\\.nc" loads "${code}")
  list(TRANSFORM loads PREPEND "${source}: ")
  list(APPEND found ${loads})
endforeach()

if(found)
  message(FATAL_ERROR "These loads are non-coherent, which is not safe under PDL: ${found}")
endif()
