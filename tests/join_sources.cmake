# Writes the test files PARTS into the one file JOINED. Each file's unnamed namespace takes the file's name, so that the
# files' own names do not clash, and #line keeps messages pointing at the originals.
set(joined "")
foreach(part IN LISTS PARTS)
  file(READ ${part} text)
  cmake_path(GET part STEM name)
  string(REPLACE "\nnamespace {\n" "\nnamespace ${name} {\n" text "${text}")
  string(APPEND joined "#line 1 \"${part}\"\n${text}\n")
endforeach()
file(WRITE ${JOINED} "${joined}")
