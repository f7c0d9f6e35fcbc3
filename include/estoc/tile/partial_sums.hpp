// Adding up the parts of a tile whose K was divided. Each warp deals only with the same warp of the other blocks, and
// the order of the additions never depends on timing.
#pragma once

#include <cstdint>

#include <estoc/arch/arch.hpp>
#include <estoc/detail/sum_value.hpp>
#include <estoc/numeric/fast_divisor.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc::detail {

/// A warp's sums, stored so that each access of its lanes is contiguous.
template <class Sum, int Passes>
struct PartialSum {
  static constexpr int quads = Sum::count / 4;
  float4 values[Passes][quads][warp_threads];

  /// Calls `visit(this lane's place here, its four sums)` for all of `sums`.
  template <class Visit>
  ESTOC_DEVICE void for_each_quad(Sum (&sums)[Passes], Visit visit) {
    ESTOC_UNROLL
    for (int pass = 0; pass < Passes; ++pass) {
      ESTOC_UNROLL
      for (int quad = 0; quad < quads; ++quad) visit(values[pass][quad][lane_index()], sums[pass].values + 4 * quad);
    }
  }
};

// A 16-byte access ties four sums to four consecutive registers. In this order each of them is in the other bank from
// the wgmma register that is added to it; in the plain order the FP8 mainloop is 5% slower.
// Integers travel as the same bits.
template <class Value>
ESTOC_DEVICE float4 quad_of(const Value* sums) {
  return {bit_cast<float>(sums[1]), bit_cast<float>(sums[0]), bit_cast<float>(sums[3]), bit_cast<float>(sums[2])};
}

template <class Value>
ESTOC_DEVICE void set_quad(Value* sums, float4 quad) {
  sums[1] = bit_cast<Value>(quad.x);
  sums[0] = bit_cast<Value>(quad.y);
  sums[3] = bit_cast<Value>(quad.z);
  sums[2] = bit_cast<Value>(quad.w);
}

template <class Value>
ESTOC_DEVICE void add_quad(Value* sums, float4 quad) {
  Value addends[4];
  set_quad(addends, quad);
  ESTOC_UNROLL
  for (int i = 0; i < 4; ++i) sums[i] = multiply_add(addends[i], Value{1}, sums[i]);
}

/// The partial sums that a block receives from `add_across_cluster`.
ESTOC_HOST_DEVICE constexpr int cluster_inbox_size(int warps, int split) {
  return ceil_div(warps, split) * (split - 1);
}

/// Sends each warp's sums to the block that owns that warp's rows, and returns true there, with the total.
/// `inbox` lies over the drained stages, and `landed` expects one arrival. It can be called once in a kernel.
template <class Sum, int Passes>
ESTOC_DEVICE bool add_across_cluster(Sum (&sums)[Passes], int warp, const FastDivisor<std::uint32_t>& split,
                                     PartialSum<Sum, Passes>* inbox, arch::Barrier& landed) {
  const int others = static_cast<int>(split.divisor()) - 1;
  const Division<std::uint32_t> place = split.divmod(static_cast<std::uint32_t>(warp));
  const auto owner = static_cast<int>(place.remainder);
  const auto rank = static_cast<int>(blockIdx.x);
  inbox += static_cast<int>(place.quotient) * others;
  if (rank == owner && lane_index() == 0) {
    arch::barrier_arrive_expecting(landed, others * static_cast<int>(sizeof(*inbox)));
  }
  __syncwarp();
  // Past this, every block has started, and has finished reading its stages.
  arch::cluster_arrive_relaxed();
  arch::cluster_wait();

  if (rank != owner) {
    inbox[rank < owner ? rank : rank - 1].for_each_quad(
        sums, [&](float4& slot, auto* four) { arch::store_to_peer(slot, owner, quad_of(four), landed); });
    return false;
  }
  arch::barrier_wait(landed, 0);
  ESTOC_NO_UNROLL
  for (int other = 0; other < others; ++other) {
    inbox[other].for_each_quad(sums, [](float4& slot, auto* four) { add_quad(four, slot); });
  }
  return true;
}

/// Global memory in which stream-K's parts meet. A "member" is one warp of one block of a cluster.
struct StreamKWorkspace {
  std::uint32_t* arrivals = nullptr;  // [tile][member], zeroed before the kernel.
  void* partial_sums = nullptr;       // [tile][member][part].
};

/// Returns true, with the total, in whichever part finishes last. Nobody waits, so this needs no promise that all the
/// clusters run at once. `slot` numbers the tile and the member.
template <class Sum, int Passes>
ESTOC_DEVICE bool add_across_grid(Sum (&sums)[Passes], std::uint32_t slot, std::uint32_t part, std::uint32_t parts,
                                  const StreamKWorkspace& workspace) {
  auto* const partials = static_cast<PartialSum<Sum, Passes>*>(workspace.partial_sums) + slot * parts;
  partials[part].for_each_quad(sums, [](float4& place, auto* four) { __stcg(&place, quad_of(four)); });
  __threadfence();
  __syncwarp();
  const std::uint32_t earlier = lane_index() == 0 ? atomicAdd(workspace.arrivals + slot, 1U) : 0;
  if (__shfl_sync(~0U, earlier, 0) != parts - 1) return false;
  __threadfence();

  // The sum goes in the order of the parts. Swapping the first two changes no bit, so either can stay in registers.
  const std::uint32_t held = part < 2 ? part : 0;
  if (held != part) {
    partials[0].for_each_quad(sums, [](float4& place, auto* four) { set_quad(four, __ldcg(&place)); });
  }
  ESTOC_NO_UNROLL
  for (std::uint32_t other = 0; other < parts; ++other) {
    if (other == held) continue;
    partials[other].for_each_quad(sums, [](float4& place, auto* four) { add_quad(four, __ldcg(&place)); });
  }
  return true;
}

}  // namespace estoc::detail
