estoc_add_test(layout_test SOURCES layout_test.cpp algebra_properties_test.cpp text_test.cpp)
estoc_unity_build(layout_test)

function(layout_mistake macro rule)
  string(TOLOWER ${macro} name)
  estoc_add_compile_failure_test(layout_${name} SOURCE mistakes.cu DEFINE ${macro} RULE "${rule}")
endfunction()

layout_mistake(BAD_COMPOSITION a_composition_must_step_evenly)
layout_mistake(BAD_DIVISION a_composition_must_step_evenly)
layout_mistake(NO_COMPLEMENT a_complement_needs_each_stride_to_be_a_multiple)
layout_mistake(UNLIKE_NESTING shape_and_stride_must_be_nested_alike)
layout_mistake(SPLIT_ELEMENT a_recast_must_not_split_an_element)
layout_mistake(WRONG_INDEX_COUNT "at needs one index, or one for each top-level mode")

if(TARGET estoc_commands)
  estoc_add_test(layout_command_test SOURCES command_test.cpp LIBRARIES estoc_commands)
endif()
