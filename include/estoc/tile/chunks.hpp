// Loops over a warp's sums that are compiled once, however wide the tile is.
#pragma once

#include <type_traits>

#include <estoc/tile/accumulator.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc::detail {

/// Calls `visit(a constant equal to index)`. Registers cannot be indexed at run time, so this branches to the one that
/// is meant.
template <int Count, int First = 0, class Visit>
ESTOC_DEVICE void with_constant(int index, Visit visit) {
  if constexpr (Count == 1) {
    visit(std::integral_constant<int, First>{});
  } else if (index < First + Count / 2) {
    with_constant<Count / 2, First>(index, visit);
  } else {
    with_constant<Count - Count / 2, First + Count / 2>(index, visit);
  }
}

/// An array of accumulators as one sequence of chunks.
template <class Sum, int Count>
struct Chunks {
  using Value = typename Sum::Value;
  static constexpr int width = sizeof(Value) == 8 ? 8 : Sum::columns % warp_threads == 0 ? warp_threads : 16;
  static constexpr int per_sum = Sum::columns / width;
  static constexpr int count = Count * per_sum;
  using Chunk = Accumulator<width, Value>;

  /// For a constant index.
  ESTOC_DEVICE static Value& value(Sum (&sums)[Count], int index, int i) {
    return sums[index / per_sum].values[index % per_sum * Chunk::count + i];
  }

  /// Calls `visit(index, a copy of the chunk)`.
  template <class Visit>
  ESTOC_DEVICE static void for_each(const Sum (&sums)[Count], Visit visit) {
    ESTOC_NO_UNROLL
    for (int index = 0; index < count; ++index) {
      Chunk chunk;
      with_constant<count>(index, [&](auto which) {
        chunk = sums[which.value / per_sum].template chunk<width>(which.value % per_sum);
        pin_all(chunk);
      });
      visit(index, chunk);
    }
  }

  /// The same, keeping what `visit` does to the chunk.
  template <class Visit>
  ESTOC_DEVICE static void change_each(Sum (&sums)[Count], Visit visit) {
    for_each(sums, [&](int index, Chunk& chunk) {
      visit(index, chunk);
      with_constant<count>(index, [&](auto which) {
        pin_all(chunk);
        sums[which.value / per_sum].set_chunk(which.value % per_sum, chunk);
      });
    });
  }

 private:
  /// Or the branches would become a select for every sum.
  ESTOC_DEVICE static void pin_all(Chunk& chunk) {
    ESTOC_UNROLL
    for (Value& each : chunk.values) arch::pin(each);
  }
};

}  // namespace estoc::detail
