// For targets that have nothing of their own to compile, since CMake wants a source file in each.
