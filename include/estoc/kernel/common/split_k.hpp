// Split-K and stream-K: adding up the parts of a tile whose K was divided. Each warp deals only with the same warp of
// the other CTAs, and the order of the additions never depends on timing.
#pragma once

#include <cstdint>

#include <estoc/arch/arch.hpp>
#include <estoc/detail/accumulator_value.hpp>
#include <estoc/kernel/common/params.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc::detail {

/// A warp's accumulators, stored so that each access of its lanes is contiguous.
template <class Acc, int Count>
struct PartialAccumulator {
  static constexpr int quads = Acc::count / 4;
  float4 values[Count][quads][warp_threads];

  /// Calls `visit(this lane's place here, its four values)` for all of `acc`.
  template <class Visit>
  ESTOC_DEVICE void for_each_quad(Acc (&acc)[Count], Visit visit) {
    ESTOC_UNROLL
    for (int index = 0; index < Count; ++index) {
      ESTOC_UNROLL
      for (int quad = 0; quad < quads; ++quad) visit(values[index][quad][lane_index()], acc[index].values + 4 * quad);
    }
  }
};

// A 16-byte access ties four values to four consecutive registers. With neighbours swapped, each lies in the other
// register bank from the wgmma result that is promoted into it. In the plain order the FP8 mainloop is 5% slower.
// Integers travel as the same bits.
template <class Value>
ESTOC_DEVICE float4 quad_of(const Value* acc) {
  return {bit_cast<float>(acc[1]), bit_cast<float>(acc[0]), bit_cast<float>(acc[3]), bit_cast<float>(acc[2])};
}

template <class Value>
ESTOC_DEVICE void set_quad(Value* acc, float4 quad) {
  acc[1] = bit_cast<Value>(quad.x);
  acc[0] = bit_cast<Value>(quad.y);
  acc[3] = bit_cast<Value>(quad.z);
  acc[2] = bit_cast<Value>(quad.w);
}

template <class Value>
ESTOC_DEVICE void add_quad(Value* acc, float4 quad) {
  Value addends[4];
  set_quad(addends, quad);
  ESTOC_UNROLL
  for (int i = 0; i < 4; ++i) acc[i] = multiply_add(addends[i], Value{1}, acc[i]);
}

/// Split-K. Sends each warp's accumulators through distributed shared memory (DSMEM) to the CTA that owns that warp's
/// rows, and returns true there, with the total. `partials` lies over the drained stages, and `landed` expects one
/// arrival. It can be called once in a kernel.
template <class Acc, int Count>
ESTOC_DEVICE bool reduce_split_k(Acc (&acc)[Count], int warp, const FastDivisor<std::uint32_t>& split,
                                 PartialAccumulator<Acc, Count>* partials, arch::Barrier& landed) {
  const int others = static_cast<int>(split.divisor()) - 1;
  const Division<std::uint32_t> place = split.divmod(static_cast<std::uint32_t>(warp));
  const auto owner = static_cast<int>(place.remainder);
  const auto rank = static_cast<int>(blockIdx.x);
  partials += static_cast<int>(place.quotient) * others;
  if (rank == owner && lane_index() == 0) {
    arch::barrier_arrive_expecting(landed, others * static_cast<int>(sizeof(*partials)));
  }
  __syncwarp();
  // Past this, every CTA has started, and has finished reading its stages.
  arch::cluster_arrive_relaxed();
  arch::cluster_wait();

  if (rank != owner) {
    partials[rank < owner ? rank : rank - 1].for_each_quad(
        acc, [&](float4& slot, auto* four) { arch::store_to_peer(slot, owner, quad_of(four), landed); });
    return false;
  }
  arch::barrier_wait(landed, 0);
  ESTOC_NO_UNROLL
  for (int other = 0; other < others; ++other) {
    partials[other].for_each_quad(acc, [](float4& slot, auto* four) { add_quad(four, slot); });
  }
  return true;
}

/// Stream-K. Returns true, with the total, in whichever part finishes last. Nobody waits, so this needs no promise that
/// all the clusters run at once. `slot` numbers the tile and the member.
template <class Acc, int Count>
ESTOC_DEVICE bool reduce_stream_k(Acc (&acc)[Count], std::uint32_t slot, std::uint32_t part, std::uint32_t parts,
                                  const StreamKWorkspace& workspace) {
  auto* const partials = static_cast<PartialAccumulator<Acc, Count>*>(workspace.partials) + slot * parts;
  partials[part].for_each_quad(acc, [](float4& place, auto* four) { __stcg(&place, quad_of(four)); });
  __threadfence();
  __syncwarp();
  const std::uint32_t earlier = lane_index() == 0 ? atomicAdd(workspace.arrivals + slot, 1U) : 0;
  if (__shfl_sync(~0U, earlier, 0) != parts - 1) return false;
  __threadfence();

  // The sum goes in the order of the parts. Swapping the first two changes no bit, so either can stay in registers.
  const std::uint32_t held = part < 2 ? part : 0;
  if (held != part) {
    partials[0].for_each_quad(acc, [](float4& place, auto* four) { set_quad(four, __ldcg(&place)); });
  }
  ESTOC_NO_UNROLL
  for (std::uint32_t other = 0; other < parts; ++other) {
    if (other == held) continue;
    partials[other].for_each_quad(acc, [](float4& place, auto* four) { add_quad(four, __ldcg(&place)); });
  }
  return true;
}

}  // namespace estoc::detail
