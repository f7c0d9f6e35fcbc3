// Combining values across the blocks of a cluster, under the rules of reduction.hpp. It needs Hopper.
#pragma once

#include <estoc/arch/arch.hpp>
#include <estoc/tile/reduction.hpp>

namespace estoc {

/// Lives in shared memory. `InBlock`, a `BlockReduction` or a `DynamicBlockReduction`, combines each line of threads;
/// then the same line of every block is combined, in the order of the blocks' ranks.
template <class InBlock>
class ClusterReduction {
 public:
  using Value = typename InBlock::Value;

  /// Every thread of the cluster calls this, and may then call it again or exit at once. The cluster has `blocks`
  /// blocks. `shape` is what a `DynamicBlockReduction` takes after `combine`.
  template <class Values, class Combine, class... Shape>
  ESTOC_DEVICE Value reduce(const Values& values, Combine combine, int blocks, Shape... shape) {
    const detail::ThreadLines lines = InBlock::lines(shape...);
    const auto thread = static_cast<unsigned>(thread_index());
    Slot& slot = slots_[lines.line_of(thread)];
    Value value = in_block_.reduce(values, combine, shape...);
    if (lines.place_of(thread) == 0) memcpy(&slot, &value, sizeof(Value));
    meet();
    value = slot.on_peer(0, value);
    for (int rank = 1; rank < blocks; ++rank) value = combine(value, slot.on_peer(rank, value));
    meet();  // No block overwrites its slots, or exits, while another reads them.
    return value;
  }

 private:
  struct Slot {
    static constexpr int count = (sizeof(Value) + sizeof(float4) - 1) / sizeof(float4);
    float4 words[count];

    /// `value` is overwritten, so that its type needs no default constructor.
    [[nodiscard]] ESTOC_DEVICE Value on_peer(int rank, Value value) const {
      Slot copy;
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i) copy.words[i] = arch::load_from_peer(words[i], rank);
      memcpy(static_cast<void*>(&value), &copy, sizeof(Value));
      return value;
    }
  };

  ESTOC_DEVICE static void meet() {
    arch::cluster_arrive();
    arch::cluster_wait();
  }

  Slot slots_[InBlock::most_lines];
  InBlock in_block_;
};

}  // namespace estoc
