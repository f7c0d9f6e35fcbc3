estoc_add_device_test(arch_tests SOURCES
  barrier_test.cu copy_test.cu mma_test.cu thread_test.cu tma_test.cu wgmma_test.cu
  math_test.cu tma_im2col_test.cu tma_ranks_test.cu wgmma_registers_test.cu wgmma_sparse_test.cu)
