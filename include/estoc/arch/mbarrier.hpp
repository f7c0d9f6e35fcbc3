#pragma once

#include <estoc/arch/thread.hpp>
#include <estoc/arch/types.hpp>

namespace estoc::arch {

/// mbarrier.init: starts phase 0 of a barrier in shared memory. Each phase completes once it has had `arrivals`
/// arrivals, and all the bytes that they said to expect. One thread calls it, and then `fence_barrier_init`; a block or
/// cluster barrier must follow before another thread uses it.
ESTOC_DEVICE void barrier_init(Barrier& barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(&barrier)), "r"(arrivals) : "memory");
}

/// Follows `barrier_init`, and precedes the block or cluster barrier that announces it.
ESTOC_DEVICE void fence_barrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

/// mbarrier.arrive: one arrival, which publishes this thread's earlier writes to those that wait for the phase.
ESTOC_DEVICE void barrier_arrive(Barrier& barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(&barrier)) : "memory");
}

/// arrive.expect_tx: one arrival, which also makes the phase wait for `bytes` more to land.
ESTOC_DEVICE void barrier_arrive_expecting(Barrier& barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(&barrier)), "r"(bytes)
               : "memory");
}

/// Returns once the phase of this parity is complete. On a fresh barrier, parity 0 blocks and parity 1 passes.
ESTOC_DEVICE void barrier_wait(Barrier& barrier, std::uint32_t parity) {
  asm volatile("{.reg .pred done; RETRY: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra RETRY;}"
               :
               : "r"(shared_address(&barrier)), "r"(parity)
               : "memory");
}

}  // namespace estoc::arch
