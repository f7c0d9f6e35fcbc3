// Copies that each thread or warp issues for itself.
#pragma once

#include <estoc/arch/thread.hpp>
#include <estoc/arch/types.hpp>

namespace estoc::arch {

/// Brings the line that holds this address as far as L2.
ESTOC_DEVICE void prefetch_to_l2(const void* global) { asm volatile("prefetch.global.L2 [%0];" ::"l"(global)); }

/// The same for a run of bytes, whose start and length are multiples of 16. It needs Hopper.
ESTOC_DEVICE void prefetch_to_l2(const void* global, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(bytes));
}

/// cp.async: copies 4, 8 or 16 aligned bytes to shared memory. Only `valid_bytes` of them are read; the rest become
/// zeros.
template <int Bytes>
ESTOC_DEVICE void copy_async(void* shared, const void* global, int valid_bytes = Bytes) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16, "cp.async moves 4, 8 or 16 bytes");
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(shared_address(shared)), "l"(global), "r"(valid_bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :
                 : "r"(shared_address(shared)), "l"(global), "n"(Bytes), "r"(valid_bytes)
                 : "memory");
  }
}

/// cp.async.commit_group: makes one group of this thread's `copy_async` calls since its last commit. It does not wait,
/// and `copy_async_wait` covers only copies that have been committed.
ESTOC_DEVICE void copy_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most `Pending` of this thread's groups are unfinished.
template <int Pending>
ESTOC_DEVICE void copy_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// One of the barrier's counted arrivals, made when this thread's earlier `copy_async` calls have landed.
ESTOC_DEVICE void barrier_arrive_after_copies(Barrier& barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(&barrier)) : "memory");
}

/// ldmatrix and stmatrix: a warp moves four 8x8 matrices of 16-bit elements, one in each register. Lane l gives the
/// 16-byte-aligned address of row l % 8 of matrix l / 8, and holds elements 2 (l % 4) and the next of row l / 4, or of
/// that column if `Transposed`.
template <bool Transposed = false>
ESTOC_DEVICE void load_matrices(std::uint32_t (&matrices)[4], const void* row) {
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

template <bool Transposed = false>
ESTOC_DEVICE void store_matrices(void* row, const std::uint32_t (&matrices)[4]) {
  if constexpr (Transposed) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(shared_address(row)), "r"(matrices[0]), "r"(matrices[1]), "r"(matrices[2]), "r"(matrices[3])
                 : "memory");
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(shared_address(row)), "r"(matrices[0]), "r"(matrices[1]), "r"(matrices[2]), "r"(matrices[3])
                 : "memory");
  }
}

}  // namespace estoc::arch
