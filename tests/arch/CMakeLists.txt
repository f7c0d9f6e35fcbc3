estoc_add_device_test(arch_tests SOURCES tma_test.cu wgmma_test.cu)
