# Each functor is a whole kernel to compile, so one file has all the tests, and three functors serve them.
estoc_add_device_test(epilogue_tests SOURCES extras_test.cu LIBRARY)
# The harness calls into the library, so that follows it again.
if(TARGET epilogue_tests_sim)
  target_link_libraries(epilogue_tests_sim PRIVATE estoc_on_cuda estoc_test_support estoc_simulated)
endif()
if(TARGET epilogue_tests_gpu)
  target_link_libraries(epilogue_tests_gpu PRIVATE estoc_on_cuda estoc_test_support estoc)
endif()

function(epilogue_mistake macro rule)
  string(TOLOWER ${macro} name)
  estoc_add_compile_failure_test(epilogue_${name} SOURCE mistakes.cu DEFINE ${macro} RULE "${rule}")
endfunction()

epilogue_mistake(MISSING_PARAMETER "one parameter for each extra")
epilogue_mistake(OUTPUT_BY_VALUE "each output and each term by a reference")
epilogue_mistake(INPUT_AS_INTEGER "each extra that it reads as a float")
epilogue_mistake(REDUCER_WITHOUT_FINISH "a reducer must have static functions")
