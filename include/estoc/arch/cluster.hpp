// Distributed shared memory (DSMEM). A peer CTA's object is named by this CTA's own copy of it and the peer's rank.
// A CTA must not reach a peer that has not started or has exited.
#pragma once

#include <estoc/arch/thread.hpp>
#include <estoc/arch/types.hpp>

namespace estoc::arch {
namespace detail {

ESTOC_DEVICE std::uint32_t peer_address(const void* local, int rank) {
  std::uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(local)), "r"(rank));
  return address;
}

}  // namespace detail

ESTOC_DEVICE int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// `cluster_wait` returns once every thread of the cluster has arrived or exited. `cluster_arrive` publishes the
/// thread's earlier writes, and the relaxed form does not.
ESTOC_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }
ESTOC_DEVICE void cluster_arrive_relaxed() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
ESTOC_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

ESTOC_DEVICE void barrier_arrive_on_peer(Barrier& barrier, int rank) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(detail::peer_address(&barrier, rank)) : "memory");
}

ESTOC_DEVICE float4 load_from_peer(const float4& source, int rank) {
  float4 value;
  asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(value.x), "=f"(value.y), "=f"(value.z), "=f"(value.w)
               : "r"(detail::peer_address(&source, rank))
               : "memory");
  return value;
}

/// st.async: the 16 bytes count towards the peer's `landed` when they are there.
ESTOC_DEVICE void store_to_peer(float4& destination, int rank, float4 value, Barrier& landed) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];"
               :
               : "r"(detail::peer_address(&destination, rank)), "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w),
                 "r"(detail::peer_address(&landed, rank))
               : "memory");
}

}  // namespace estoc::arch
