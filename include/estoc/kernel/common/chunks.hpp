// Loops over a warp's accumulators that are compiled once, however wide the tile is.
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
template <class Acc, int Count>
struct Chunks {
  using Value = typename Acc::Value;
  static constexpr int width = sizeof(Value) == 8 ? 8 : Acc::columns % warp_threads == 0 ? warp_threads : 16;
  static constexpr int per_acc = Acc::columns / width;
  static constexpr int count = Count * per_acc;
  using Chunk = Accumulator<width, Value>;

  /// For a constant index.
  ESTOC_DEVICE static Value& value(Acc (&acc)[Count], int index, int i) {
    return acc[index / per_acc].values[index % per_acc * Chunk::count + i];
  }

  /// Calls `visit(index, a copy of the chunk)` for those that start in the first `columns`.
  template <class Visit>
  ESTOC_DEVICE static void for_each(const Acc (&acc)[Count], Visit visit, int columns = count * width) {
    ESTOC_NO_UNROLL
    for (int index = 0; index * width < columns; ++index) {
      Chunk chunk;
      with_constant<count>(index, [&](auto which) {
        chunk = acc[which.value / per_acc].template chunk<width>(which.value % per_acc);
        pin_all(chunk);
      });
      visit(index, chunk);
    }
  }

  /// The same, keeping what `visit` does to the chunk.
  template <class Visit>
  ESTOC_DEVICE static void change_each(Acc (&acc)[Count], Visit visit, int columns = count * width) {
    const auto visit_and_keep = [&](int index, Chunk& chunk) {
      visit(index, chunk);
      with_constant<count>(index, [&](auto which) {
        pin_all(chunk);
        acc[which.value / per_acc].set_chunk(which.value % per_acc, chunk);
      });
    };
    for_each(acc, visit_and_keep, columns);
  }

 private:
  /// Without this, the compiler turns the branches into a select for every register.
  ESTOC_DEVICE static void pin_all(Chunk& chunk) {
    ESTOC_UNROLL
    for (Value& each : chunk.values) arch::pin(each);
  }
};

}  // namespace estoc::detail
