// A thread's place in its block (CTA), and a kernel's place in its stream.
#pragma once

#include <cstdint>

#include <estoc/config.hpp>

// This goes before the text of an instruction that sm_90a has and sm_90 lacks. There it is a syntax error, which
// ptxas quotes. A static_assert would also reject a function that is compiled for that target but never called there.
#if __CUDA_ARCH__ <= 900 && !defined(__CUDA_ARCH_FEAT_SM90_ALL) && !defined(__CUDA_ARCH_SPECIFIC__)
#define ESTOC_NEEDS_SM90A "\"wgmma and setmaxnreg need sm_90a: compile with -gencode=arch=compute_90a,code=sm_90a\";"
#else
#define ESTOC_NEEDS_SM90A ""
#endif

namespace estoc::arch {

/// The block's dynamic shared memory, aligned to 1024 bytes.
template <class Storage>
ESTOC_DEVICE Storage& shared_memory() {
  extern __shared__ __align__(1024) unsigned char dynamic_shared_memory[];
  return *reinterpret_cast<Storage*>(dynamic_shared_memory);
}

ESTOC_DEVICE std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Returns `shared` through an address that stays in a register. The compiler would otherwise rebuild the address from
/// a special register inside loops, which takes about 30 clocks each time. The whole warp must call it.
template <class T>
ESTOC_DEVICE T& held_in_register(T& shared) {
  return *static_cast<T*>(__cvta_shared_to_generic(__shfl_sync(~0U, shared_address(&shared), 0)));
}

/// elect.sync: true in one lane. The whole warp must call it. Unlike a test of the lane's index, it tells the compiler
/// that what follows runs once, which spares a loop around each TMA instruction.
ESTOC_DEVICE bool elect_one() {
  std::uint32_t elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

/// Named barriers are numbered 1 to 15; `__syncthreads` uses 0. `threads` is a multiple of 32.
ESTOC_DEVICE void named_barrier_sync(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

ESTOC_DEVICE void named_barrier_arrive(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/// setmaxnreg: a whole warpgroup lowers its registers per thread and returns the rest to its CTA's pool, or raises them
/// and waits until the pool has enough. The kernel needs launch bounds.
template <int Registers>
ESTOC_DEVICE void shrink_registers() {
  asm volatile(ESTOC_NEEDS_SM90A "setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
ESTOC_DEVICE void grow_registers() {
  asm volatile(ESTOC_NEEDS_SM90A "setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

/// griddepcontrol.wait: under programmatic dependent launch (PDL), this must precede every access to global memory that
/// the previous kernel may touch. Before Hopper there is no PDL, and this and `allow_next_kernel` do nothing.
ESTOC_DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// griddepcontrol.launch_dependents: the next kernel may start once every CTA has called this or exited. It publishes
/// no data.
ESTOC_DEVICE void allow_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// No instruction. It tells the simulator's race detector that `computed` needs the values of all this thread's loads
/// from shared memory so far, so that an arrival which depends on it cannot overtake them.
ESTOC_DEVICE bool depends_on_loads(bool computed) { return computed; }

/// No instruction. While it is on, the simulator's race detector lets this thread read what the previous kernel may
/// still be writing. That is for a guess, such as of what to prefetch, which is made again after the wait.
ESTOC_DEVICE void allow_stale_reads(bool /*allowed*/) {}

/// ld.acquire: later reads see everything that the writer of this value had released before writing it.
ESTOC_DEVICE std::uint32_t load_acquire(const std::uint32_t* global) {
  std::uint32_t value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(global) : "memory");
  return value;
}

}  // namespace estoc::arch
