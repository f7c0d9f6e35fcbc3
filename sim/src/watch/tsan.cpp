// The functions that -fsanitize=thread makes the compiler call. The simulator takes the place of ThreadSanitizer's
// library, which knows nothing of a GPU's barriers. This file is a library of its own, so that programs which do link
// that one are left alone.
#include <cstdint>
#include <cstring>

#include "watch/hooks.hpp"

using estoc::sim::detail::Access;

#define ESTOC_HOOK(call) (estoc::sim::detail::hooks_are_on ? estoc::sim::detail::call : void())
#define ESTOC_WATCH(kind, address, bytes) \
  ESTOC_HOOK(watch_pointer(Access::kind, address, bytes, __builtin_return_address(0)))

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, bugprone-macro-parentheses)
extern "C" {

void __tsan_init() {}
void __tsan_func_entry(void* return_address) { ESTOC_HOOK(enter_function(return_address)); }
void __tsan_func_exit() { ESTOC_HOOK(leave_function()); }
void __tsan_vptr_read(void** /*table*/) {}
void __tsan_vptr_update(void** /*table*/, void* /*value*/) {}
void __tsan_read_range(void* address, std::size_t bytes) { ESTOC_WATCH(load, address, bytes); }
void __tsan_write_range(void* address, std::size_t bytes) { ESTOC_WATCH(store, address, bytes); }

#define ESTOC_ACCESSES(bytes)                                                             \
  void __tsan_read##bytes(void* address) { ESTOC_WATCH(load, address, bytes); }           \
  void __tsan_write##bytes(void* address) { ESTOC_WATCH(store, address, bytes); }         \
  void __tsan_unaligned_read##bytes(void* address) { ESTOC_WATCH(load, address, bytes); } \
  void __tsan_unaligned_write##bytes(void* address) { ESTOC_WATCH(store, address, bytes); }
ESTOC_ACCESSES(1)
ESTOC_ACCESSES(2)
ESTOC_ACCESSES(4)
ESTOC_ACCESSES(8)
ESTOC_ACCESSES(16)

// See instrumented.hpp.
void* __tsan_memcpy(void* to, const void* from, std::size_t bytes) {
  ESTOC_WATCH(load, from, bytes);
  ESTOC_WATCH(store, to, bytes);
  return std::memmove(to, from, bytes);
}

void* __tsan_memmove(void* to, const void* from, std::size_t bytes) __attribute__((alias("__tsan_memcpy")));

void* __tsan_memset(void* to, int value, std::size_t bytes) {
  ESTOC_WATCH(store, to, bytes);
  return std::memset(to, value, bytes);
}

// Instrumented code, the host's included, does its atomics through these. The simulator's atomic functions report
// themselves, so these only do the work.
void __tsan_atomic_thread_fence(int /*order*/) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int /*order*/) {}

#define ESTOC_UPDATE(bits, name, builtin)                                                                   \
  std::uint##bits##_t __tsan_atomic##bits##_##name(std::uint##bits##_t* address, std::uint##bits##_t value, \
                                                   int /*order*/) {                                         \
    return builtin(address, value, __ATOMIC_SEQ_CST);                                                       \
  }
#define ESTOC_EXCHANGE_IF(bits, name)                                                                        \
  bool __tsan_atomic##bits##_##name(std::uint##bits##_t* address, std::uint##bits##_t* expected,             \
                                    std::uint##bits##_t value, int /*order*/, int /*failure_order*/) {       \
    return __atomic_compare_exchange_n(address, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
  }
#define ESTOC_ATOMICS(bits)                                                                                  \
  std::uint##bits##_t __tsan_atomic##bits##_load(const std::uint##bits##_t* address, int /*order*/) {        \
    return __atomic_load_n(address, __ATOMIC_SEQ_CST);                                                       \
  }                                                                                                          \
  void __tsan_atomic##bits##_store(std::uint##bits##_t* address, std::uint##bits##_t value, int /*order*/) { \
    __atomic_store_n(address, value, __ATOMIC_SEQ_CST);                                                      \
  }                                                                                                          \
  std::uint##bits##_t __tsan_atomic##bits##_compare_exchange_val(                                            \
      std::uint##bits##_t* address, std::uint##bits##_t expected, std::uint##bits##_t value, int /*order*/,  \
      int /*failure_order*/) {                                                                               \
    return __sync_val_compare_and_swap(address, expected, value);                                            \
  }                                                                                                          \
  ESTOC_EXCHANGE_IF(bits, compare_exchange_strong)                                                           \
  ESTOC_EXCHANGE_IF(bits, compare_exchange_weak)                                                             \
  ESTOC_UPDATE(bits, exchange, __atomic_exchange_n)                                                          \
  ESTOC_UPDATE(bits, fetch_add, __atomic_fetch_add)                                                          \
  ESTOC_UPDATE(bits, fetch_sub, __atomic_fetch_sub)                                                          \
  ESTOC_UPDATE(bits, fetch_and, __atomic_fetch_and)                                                          \
  ESTOC_UPDATE(bits, fetch_or, __atomic_fetch_or)                                                            \
  ESTOC_UPDATE(bits, fetch_xor, __atomic_fetch_xor)                                                          \
  ESTOC_UPDATE(bits, fetch_nand, __atomic_fetch_nand)
ESTOC_ATOMICS(8)
ESTOC_ATOMICS(16)
ESTOC_ATOMICS(32)
ESTOC_ATOMICS(64)
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, bugprone-macro-parentheses)
