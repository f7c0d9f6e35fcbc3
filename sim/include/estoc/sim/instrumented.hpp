// `estoc_instrument` puts this before everything else in a file. GCC does not instrument these three functions, and
// expects a sanitizer to replace the C library's. Here they get the names that Clang calls.
#pragma once

#include <cstddef>

// NOLINTBEGIN(readability-redundant-declaration, readability-inconsistent-declaration-parameter-name)
extern "C" {
void* memcpy(void* __restrict, const void* __restrict, std::size_t) noexcept __asm__("__tsan_memcpy");
void* memmove(void*, const void*, std::size_t) noexcept __asm__("__tsan_memmove");
void* memset(void*, int, std::size_t) noexcept __asm__("__tsan_memset");
}
// NOLINTEND(readability-redundant-declaration, readability-inconsistent-declaration-parameter-name)

// Before version 16, Clang copies and clears a large struct by a call that ignores those declarations.
#if defined(__clang__) && __clang_major__ < 16
__asm__(".set memcpy, __tsan_memcpy\n.set memmove, __tsan_memmove\n.set memset, __tsan_memset");
#endif
