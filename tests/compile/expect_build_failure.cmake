# Passes if building TARGET in the folder BUILD fails, and says MESSAGE.
execute_process(COMMAND ${CMAKE_COMMAND} --build ${BUILD} --target ${TARGET}
  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
if(status EQUAL 0 OR NOT output MATCHES "${MESSAGE}")
  message(FATAL_ERROR "Building ${TARGET} should have failed with '${MESSAGE}', but gave status ${status}:\n${output}")
endif()
