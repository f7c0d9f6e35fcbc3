// The tensor memory accelerator: one thread moves a whole box. Shared addresses are aligned to 128 bytes, and to the
// swizzle's period if the map has one.
#pragma once

#include <estoc/arch/thread.hpp>
#include <estoc/arch/types.hpp>

namespace estoc::arch {

ESTOC_DEVICE void prefetch_tensor_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

/// Brings a box as far as L2. That is safe even while another kernel writes it, because L2 is coherent.
ESTOC_DEVICE void tma_prefetch(const TensorMap& map, BoxOrigin at) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];"
               :
               : "l"(&map), "r"(at.column), "r"(at.row), "r"(at.batch));
}

/// Elements outside the tensor arrive as zeros, and the whole box counts towards `landed`.
ESTOC_DEVICE void tma_load(void* shared, const TensorMap& map, BoxOrigin at, Barrier& landed,
                           Eviction eviction = Eviction::normal) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3, %4}], [%5], %6;"
      :
      : "r"(shared_address(shared)), "l"(&map), "r"(at.column), "r"(at.row), "r"(at.batch),
        "r"(shared_address(&landed)), "l"(static_cast<std::uint64_t>(eviction))
      : "memory");
}

/// As `tma_load`, to the same place and barrier in each block of the cluster whose bit is set in `ranks`.
ESTOC_DEVICE void tma_load_multicast(void* shared, const TensorMap& map, BoxOrigin at, Barrier& landed,
                                     std::uint16_t ranks, Eviction eviction = Eviction::normal) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint"
      " [%0], [%1, {%2, %3, %4}], [%5], %6, %7;"
      :
      : "r"(shared_address(shared)), "l"(&map), "r"(at.column), "r"(at.row), "r"(at.batch),
        "r"(shared_address(&landed)), "h"(ranks), "l"(static_cast<std::uint64_t>(eviction))
      : "memory");
}

/// Elements outside the tensor are dropped, except that a row is written to the end of its last 16 bytes.
ESTOC_DEVICE void tma_store(const TensorMap& map, BoxOrigin at, const void* shared,
                            Eviction eviction = Eviction::normal) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint [%0, {%1, %2, %3}], [%4], %5;"
               :
               : "l"(&map), "r"(at.column), "r"(at.row), "r"(at.batch), "r"(shared_address(shared)),
                 "l"(static_cast<std::uint64_t>(eviction))
               : "memory");
}

/// As `tma_store`, but each float is added to the tensor's, and rounded as by an ordinary addition.
ESTOC_DEVICE void tma_add(const TensorMap& map, BoxOrigin at, const void* shared) {
  asm volatile("cp.reduce.async.bulk.tensor.3d.global.shared::cta.add.bulk_group [%0, {%1, %2, %3}], [%4];"
               :
               : "l"(&map), "r"(at.column), "r"(at.row), "r"(at.batch), "r"(shared_address(shared))
               : "memory");
}

ESTOC_DEVICE void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

/// Waits until at most `Pending` of this thread's groups still read shared memory.
template <int Pending>
ESTOC_DEVICE void tma_store_wait_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

/// Orders this thread's ordinary accesses to shared memory before later ones by TMA or wgmma.
ESTOC_DEVICE void fence_async_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

}  // namespace estoc::arch
