// TMA's im2col mode: the loads of tma.hpp, for a map that `make_im2col_map` made. A box's rows are then successive
// positions of a convolution's filter, which run on through the rows of an image and into the next image.
#pragma once

#include <estoc/arch/thread.hpp>
#include <estoc/arch/types.hpp>

namespace estoc::arch {

// One instruction for the rank of `at`. Its coordinates are operands 0 to 4 and its offsets 5 to 7, of which it names
// only as many as it has.
// clang-format off
#define ESTOC_IM2COL_AXIS(axis) "r"(at.start.index[(axis) < Rank ? (axis) : 0])
#define ESTOC_IM2COL_TAP(axis) "h"(at.offsets[(axis) < Rank - 2 ? (axis) : 0])
#define ESTOC_IM2COL_RANK(count, axes, offsets, opcode, before, between, after, ...)                               \
  if constexpr (Rank == (count)) {                                                                                 \
    asm volatile(opcode "." #count "d" before axes between offsets after                                           \
                 :: ESTOC_IM2COL_AXIS(0), ESTOC_IM2COL_AXIS(1), ESTOC_IM2COL_AXIS(2), ESTOC_IM2COL_AXIS(3),        \
                    ESTOC_IM2COL_AXIS(4), ESTOC_IM2COL_TAP(0), ESTOC_IM2COL_TAP(1), ESTOC_IM2COL_TAP(2), __VA_ARGS__); \
  }
#define ESTOC_IM2COL(...)                                          \
  ESTOC_IM2COL_RANK(3, "{%0, %1, %2}", "{%5}", __VA_ARGS__)        \
  ESTOC_IM2COL_RANK(4, "{%0, %1, %2, %3}", "{%5, %6}", __VA_ARGS__) \
  ESTOC_IM2COL_RANK(5, "{%0, %1, %2, %3, %4}", "{%5, %6, %7}", __VA_ARGS__)

template <int Rank>
ESTOC_DEVICE void tma_prefetch(const TensorMap& map, Im2colCoord<Rank> at) {
  ESTOC_IM2COL("cp.async.bulk.prefetch.tensor", ".L2.global.im2col [%8, ", "], ", ";", "l"(&map))
}

template <int Rank>
ESTOC_DEVICE void tma_load(void* shared, const TensorMap& map, Im2colCoord<Rank> at, Barrier& landed,
                           Eviction eviction = Eviction::normal) {
  ESTOC_IM2COL("cp.async.bulk.tensor",
               ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes.L2::cache_hint [%8], [%9, ", "], [%10], ",
               ", %11;", "r"(shared_address(shared)), "l"(&map), "r"(shared_address(&landed)),
               "l"(static_cast<std::uint64_t>(eviction)) : "memory")
}

template <int Rank>
ESTOC_DEVICE void tma_load_multicast(void* shared, const TensorMap& map, Im2colCoord<Rank> at, Barrier& landed,
                                     std::uint16_t ranks, Eviction eviction = Eviction::normal) {
  ESTOC_IM2COL("cp.async.bulk.tensor",
               ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint "
               "[%8], [%9, ", "], [%10], ", ", %11, %12;", "r"(shared_address(shared)), "l"(&map),
               "r"(shared_address(&landed)), "h"(ranks), "l"(static_cast<std::uint64_t>(eviction)) : "memory")
}
// clang-format on

#undef ESTOC_IM2COL
#undef ESTOC_IM2COL_RANK
#undef ESTOC_IM2COL_TAP
#undef ESTOC_IM2COL_AXIS

}  // namespace estoc::arch
