estoc_add_test(numeric_test SOURCES floats_test.cpp integers_test.cpp narrow_types_test.cpp)
estoc_unity_build(numeric_test)
estoc_add_device_test(device_conversions_test SOURCES device_conversions_test.cu)

estoc_add_compile_failure_test(zero_denominator SOURCE mistakes.cpp DEFINE ZERO_DENOMINATOR
  RULE "denominator must not be zero")
estoc_add_compile_failure_test(constant_divided_by_zero SOURCE mistakes.cpp DEFINE DIVISION_BY_ZERO
  RULE "denominator must not be zero")
estoc_add_compile_failure_test(constant_overflow SOURCE mistakes.cpp DEFINE PRODUCT_OVERFLOWS RULE "must fit in 64 bits")
estoc_add_compile_failure_test(size_of_narrow_type SOURCE mistakes.cpp DEFINE SIZE_OF_NARROW_TYPE RULE "refuse_type")
