// The tensor memory accelerator (TMA): one thread moves a whole box. Shared addresses are aligned to 128 bytes, and to
// the swizzle's period if the map has one. An `Origin` is a `Coord` of the map's rank, or a `BoxOrigin` for rank 3.
#pragma once

#include <estoc/arch/thread.hpp>
#include <estoc/arch/types.hpp>

namespace estoc::arch {

ESTOC_DEVICE void prefetch_tensor_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

namespace detail {

/// createpolicy: the run-time form of an `Eviction`, against which a test checks the constants. Only the GPU has it.
template <Eviction Priority>
ESTOC_DEVICE std::uint64_t create_policy() {
  std::uint64_t policy;
  if constexpr (Priority == Eviction::first) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  } else if constexpr (Priority == Eviction::last) {
    asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
  } else {
    // This changes no line's priority, so the fraction does not matter. A sixteenth is the one that is encoded as 0.
    asm("createpolicy.fractional.L2::evict_unchanged.b64 %0, 0.0625;" : "=l"(policy));
  }
  return policy;
}

}  // namespace detail

// One instruction for the rank of `at`. Its coordinates are operands 0 to 4, of which it names only as many as it has.
// clang-format off
#define ESTOC_TMA_AXIS(axis) "r"(coord.index[(axis) < rank ? (axis) : 0])
#define ESTOC_TMA_RANK(count, axes, opcode, before, after, ...)                                                   \
  if constexpr (rank == (count)) {                                                                                \
    asm volatile(opcode "." #count "d" before axes after                                                          \
                 :: ESTOC_TMA_AXIS(0), ESTOC_TMA_AXIS(1), ESTOC_TMA_AXIS(2), ESTOC_TMA_AXIS(3), ESTOC_TMA_AXIS(4), \
                    __VA_ARGS__);                                                                                 \
  }
#define ESTOC_TMA(...)                                   \
  const auto coord = detail::coord_of(at);               \
  constexpr int rank = decltype(coord)::rank;            \
  ESTOC_TMA_RANK(1, "{%0}", __VA_ARGS__)                 \
  ESTOC_TMA_RANK(2, "{%0, %1}", __VA_ARGS__)             \
  ESTOC_TMA_RANK(3, "{%0, %1, %2}", __VA_ARGS__)         \
  ESTOC_TMA_RANK(4, "{%0, %1, %2, %3}", __VA_ARGS__)     \
  ESTOC_TMA_RANK(5, "{%0, %1, %2, %3, %4}", __VA_ARGS__)
// clang-format on

/// Brings a box as far as L2. That is safe even while another kernel writes it, because L2 is coherent.
template <class Origin = BoxOrigin>
ESTOC_DEVICE void tma_prefetch(const TensorMap& map, Origin at) {
  ESTOC_TMA("cp.async.bulk.prefetch.tensor", ".L2.global [%5, ", "];", "l"(&map))
}

/// Elements outside the tensor arrive as zeros, and the whole box counts towards `landed`.
template <class Origin = BoxOrigin>
ESTOC_DEVICE void tma_load(void* shared, const TensorMap& map, Origin at, Barrier& landed,
                           Eviction eviction = Eviction::normal) {
  ESTOC_TMA("cp.async.bulk.tensor", ".shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%5], [%6, ",
            "], [%7], %8;", "r"(shared_address(shared)), "l"(&map), "r"(shared_address(&landed)),
            "l"(static_cast<std::uint64_t>(eviction))
            : "memory")
}

/// As `tma_load`, to the same place and barrier in each CTA of the cluster whose bit is set in `ranks`.
template <class Origin = BoxOrigin>
ESTOC_DEVICE void tma_load_multicast(void* shared, const TensorMap& map, Origin at, Barrier& landed,
                                     std::uint16_t ranks, Eviction eviction = Eviction::normal) {
  ESTOC_TMA("cp.async.bulk.tensor",
            ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint [%5], [%6, ",
            "], [%7], %8, %9;", "r"(shared_address(shared)), "l"(&map), "r"(shared_address(&landed)), "h"(ranks),
            "l"(static_cast<std::uint64_t>(eviction))
            : "memory")
}

/// Elements outside the tensor are dropped, except that a row is written to the end of its last 16 bytes.
template <class Origin = BoxOrigin>
ESTOC_DEVICE void tma_store(const TensorMap& map, Origin at, const void* shared, Eviction eviction = Eviction::normal) {
  ESTOC_TMA("cp.async.bulk.tensor", ".global.shared::cta.bulk_group.L2::cache_hint [%5, ", "], [%6], %7;", "l"(&map),
            "r"(shared_address(shared)), "l"(static_cast<std::uint64_t>(eviction))
            : "memory")
}

/// As `tma_store`, but each float is added to the tensor's, and rounded as by an ordinary addition.
template <class Origin = BoxOrigin>
ESTOC_DEVICE void tma_add(const TensorMap& map, Origin at, const void* shared) {
  ESTOC_TMA("cp.reduce.async.bulk.tensor", ".global.shared::cta.add.bulk_group [%5, ", "], [%6];", "l"(&map),
            "r"(shared_address(shared))
            : "memory")
}
#undef ESTOC_TMA
#undef ESTOC_TMA_RANK
#undef ESTOC_TMA_AXIS

/// cp.async.bulk.commit_group: makes one group of this thread's `tma_store` and `tma_add` calls since its last commit.
/// It does not wait. The thread must call `tma_store_wait_read`, which covers only committed stores, before it exits.
ESTOC_DEVICE void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

/// Waits until at most `Pending` of this thread's groups still read shared memory.
template <int Pending>
ESTOC_DEVICE void tma_store_wait_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

/// Waits until all of this thread's groups have reached global memory, as they must before it tells another CTA of
/// them.
ESTOC_DEVICE void tma_store_wait_written() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }

/// Orders this thread's ordinary accesses to global memory, such as those to a flag, with its accesses by TMA.
ESTOC_DEVICE void fence_async_global() { asm volatile("fence.proxy.async.global;" ::: "memory"); }

/// fence.proxy.async: orders this thread's ordinary accesses to shared memory before later ones by TMA or wgmma.
ESTOC_DEVICE void fence_async_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

}  // namespace estoc::arch
