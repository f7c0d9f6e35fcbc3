estoc_add_test(tile_host_tests SOURCES geometry_test.cpp views_test.cpp)
estoc_add_device_test(tile_tests SOURCES copy_test.cu grid_test.cu product_test.cu reduction_test.cu
  attention_test.cu operands_test.cu pipelines_test.cu print_test.cu tma_tile_test.cu)

if(ESTOC_HAS_CUDA)
  add_test(NAME compile.tile_device_headers COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 -arch=sm_90a -E
    -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/device_headers.cu -o device_headers.ii)
  set_tests_properties(compile.tile_device_headers PROPERTIES LABELS compile)
endif()

function(tile_mistake macro rule)
  string(TOLOWER ${macro} name)
  estoc_add_compile_failure_test(tile_${name} SOURCE mistakes.cu DEFINE ${macro} RULE "${rule}" RAW)
endfunction()

tile_mistake(BAD_COMPOSITION "a composition must step evenly")
tile_mistake(UNDIVIDED_TILE "must divide the tile evenly")
tile_mistake(TOO_MUCH_SHARED_MEMORY "a block has at most 227 KiB of shared memory")
tile_mistake(ILLEGAL_WGMMA_WIDTH "N must be a multiple of 8, from 8 to 256")
tile_mistake(ILLEGAL_WGMMA_DEPTH "K must be a multiple of 32 bytes")
tile_mistake(WGMMA_BEYOND_ITS_TILE "needs 64 rows of A, and all the sum's columns of B")
tile_mistake(MISALIGNED_VECTOR "a vector must be contiguous and aligned in the tensor's layout")
tile_mistake(VECTOR_SPLIT_BY_SWIZZLE "a vector must be contiguous and aligned in the tensor's layout")
tile_mistake(VECTOR_SPLIT_BY_THREADS "a vector must be contiguous and aligned in the partition")
tile_mistake(FRAGMENT_FOR_WGMMA "a FragmentA is for mma.sync")
tile_mistake(STRIDED_VIEW_FOR_WGMMA "a view for wgmma is a swizzled SharedTile")
