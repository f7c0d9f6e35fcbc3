estoc_add_test(tile_host_tests SOURCES geometry_test.cpp views_test.cpp)
estoc_add_device_test(tile_tests SOURCES copy_test.cu grid_test.cu product_test.cu reduction_test.cu
  attention_test.cu operands_test.cu pipelines_test.cu tma_tile_test.cu)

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
