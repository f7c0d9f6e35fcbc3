find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# apache-tvm-ffi ships DLPack's header. Nothing else of that package is used.
execute_process(COMMAND ${Python_EXECUTABLE} -c
  "from importlib.metadata import distribution; print(distribution('apache-tvm-ffi').locate_file('tvm_ffi/include'))"
  OUTPUT_VARIABLE dlpack_include OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS ${dlpack_include}/dlpack/dlpack.h)
  message(FATAL_ERROR "The Python package needs dlpack.h. Run: ${Python_EXECUTABLE} -m pip install apache-tvm-ffi")
endif()

nanobind_add_module(estoc_python NB_SUPPRESS_WARNINGS NOMINSIZE
  binding/arrays.cpp binding/checkpoint.cpp binding/layouts.cpp binding/module.cpp binding/operands.cpp
  binding/prepacked_layout.cpp binding/transcript.cpp
  binding/attention.cpp binding/conv.cpp binding/einsum.cpp binding/gemm.cpp binding/layers.cpp binding/moe.cpp
  binding/prepack.cpp binding/quantize.cpp binding/reduce.cpp)
estoc_target_defaults(estoc_python)
set_target_properties(estoc_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY estoc)
target_compile_definitions(estoc_python PRIVATE ESTOC_VERSION="${PROJECT_VERSION}")
target_include_directories(estoc_python SYSTEM PRIVATE ${dlpack_include})
target_link_libraries(estoc_python PRIVATE estoc::estoc estoc_checkpoint)
# These are not on the path of a call, and compile faster at -O1.
set_source_files_properties(binding/checkpoint.cpp binding/layouts.cpp binding/module.cpp binding/prepack.cpp
  PROPERTIES COMPILE_OPTIONS -O1)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Hides the statically linked CUDA runtime, so that its symbols do not clash with a framework's.
  target_link_options(estoc_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

# jaxlib ships the headers of XLA's foreign function interface. Nothing of it is linked.
execute_process(COMMAND ${Python_EXECUTABLE} -c
  "from importlib.metadata import distribution
jaxlib = distribution('jaxlib')
print(jaxlib.version, jaxlib.locate_file('jaxlib/include'), sep=';')"
  OUTPUT_VARIABLE jaxlib OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
list(POP_FRONT jaxlib jaxlib_version jaxlib_include)
if(jaxlib_version VERSION_GREATER_EQUAL 0.10)
  target_sources(estoc_python PRIVATE binding/xla.cpp)
  target_include_directories(estoc_python SYSTEM PRIVATE ${jaxlib_include})
  set_source_files_properties(binding/module.cpp PROPERTIES COMPILE_DEFINITIONS ESTOC_XLA)
else()
  message(STATUS "There is no jaxlib 0.10 or later for ${Python_EXECUTABLE}, so JAX will not be able to trace calls")
endif()

if(SKBUILD)
  install(TARGETS estoc_python LIBRARY DESTINATION estoc)
else()
  # With links to the sources beside the module, this folder of the build can go on PYTHONPATH.
  file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} estoc/*)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/estoc)
  file(GLOB old_links ${CMAKE_CURRENT_BINARY_DIR}/estoc/*.py)
  foreach(link IN LISTS old_links)
    file(REMOVE ${link})  # Its source may be gone.
  endforeach()
  foreach(part IN LISTS parts)
    if(NOT part MATCHES "__pycache__")
      file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${part} ${CMAKE_CURRENT_BINARY_DIR}/${part} SYMBOLIC)
    endif()
  endforeach()
endif()
