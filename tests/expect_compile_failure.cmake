# Runs the compiler command line COMMAND. Passes if it fails, and the regular expression RULE matches within the first
# three lines of its messages. Unless RAW is set, two kinds of line are not counted, because compilers print them ahead
# of any message that a library could cause: the echo of the source, and the trail of files and templates behind it.
set(ENV{LC_ALL} C)
execute_process(COMMAND ${COMMAND} RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
if(status EQUAL 0)
  message(FATAL_ERROR "It compiled, but it should have broken the rule '${RULE}'.")
endif()

set(messages "\n${output}")
if(NOT RAW)
  # Echoed source is indented, as is the rest of an include trail.
  string(REGEX REPLACE "\n [^\n]*" "" messages "${messages}")
  set(trail "In file included from |: In [a-z]|: At global scope|:   (recursively )?required (from|by) ")
  string(REGEX REPLACE "\n[^\n]*(${trail})[^\n]*" "" messages "${messages}")
endif()
string(REGEX MATCH "^(\n[^\n]*)?(\n[^\n]*)?(\n[^\n]*)?" first_lines "${messages}")
if(NOT first_lines MATCHES "${RULE}")
  message(FATAL_ERROR "The first three lines do not name the rule '${RULE}':\n${output}")
endif()
