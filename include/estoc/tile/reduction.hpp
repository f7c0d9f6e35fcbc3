// Combining values in a thread, and along one axis of a warp or a block. cluster_reduction.hpp goes on from there.
//
// A block's shape is how its threads are arranged, x fastest; the launch may give it that shape, or any other of the
// same size. A value is of any trivially copyable type, and a thread gives either one or an array of them.
// `combine(earlier, later)` must be associative, and need not commute.
// Every thread gets the result, with the same bits on every run.
#pragma once

#include <cstdint>
#include <type_traits>

#include <estoc/arch/arch.hpp>
#include <estoc/tile/device/geometry.hpp>
#include <estoc/tile/thread_index.hpp>
#include <estoc/tile/thread_lines.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc {
namespace detail {

template <int First, int Count, class T, class Combine>
ESTOC_DEVICE T combine_pairwise(const T* values, Combine combine) {
  if constexpr (Count == 1) {
    return values[First];
  } else {
    constexpr int half = (Count + 1) / 2;
    return combine(combine_pairwise<First, half>(values, combine),
                   combine_pairwise<First + half, Count - half>(values, combine));
  }
}

/// `value`, with `shuffle` applied to each of its words.
template <class T, class Shuffle>
ESTOC_DEVICE T shuffle_words(T value, Shuffle shuffle) {
  static_assert(std::is_trivially_copyable_v<T>, "a reduction's values must be trivially copyable");
  constexpr int count = (sizeof(T) + 3) / 4;
  std::uint32_t words[count] = {};
  memcpy(words, &value, sizeof(T));
  ESTOC_UNROLL
  for (int i = 0; i < count; ++i) words[i] = shuffle(words[i]);
  memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

template <class T, class Combine>
ESTOC_DEVICE T combine_piece(T value, Combine combine, const ThreadLines& lines) {
  const auto thread = static_cast<unsigned>(thread_index());
  const unsigned mask = lines.warp_mask(thread);
  // Partners swap values where every lane has one. Elsewhere the first lane gathers the result, and hands it back.
  ESTOC_UNROLL
  for (unsigned reach = 1; reach < ThreadLines::lanes; reach *= 2) {
    if (reach >= lines.longest_piece()) break;
    const unsigned distance = reach * lines.step;
    if (lines.regular()) {
      const T other =
          shuffle_words(value, [&](auto word) { return __shfl_xor_sync(mask, word, static_cast<int>(distance)); });
      const bool is_later = (thread & distance) != 0;
      value = combine(is_later ? other : value, is_later ? value : other);
    } else {
      const T later = shuffle_words(value, [&](auto word) { return __shfl_down_sync(mask, word, distance); });
      if (reach <= lines.after(thread)) value = combine(value, later);
    }
  }
  if (lines.regular() || lines.longest_piece() == 1) return value;
  const auto first = static_cast<int>((thread - lines.before(thread) * lines.step) % ThreadLines::lanes);
  return shuffle_words(value, [&](auto word) { return __shfl_sync(mask, word, first); });
}

/// `partials` has room for `lines.most_pieces()` values of each line, unless that is 1.
template <class T, class Combine>
ESTOC_DEVICE T combine_line(T value, Combine combine, const ThreadLines& lines, T* partials) {
  value = combine_piece(value, combine, lines);
  if (lines.most_pieces() == 1) return value;
  const auto thread = static_cast<unsigned>(thread_index());
  T* const line = partials + lines.line_of(thread);
  if (lines.before(thread) == 0) line[lines.piece_at(thread, lines.place_of(thread)) * lines.count()] = value;
  __syncthreads();
  value = line[0];
  const unsigned last = lines.piece_at(thread, lines.length - 1);
  for (unsigned piece = 1; piece <= last; ++piece) value = combine(value, line[piece * lines.count()]);
  __syncthreads();
  return value;
}

}  // namespace detail

/// Combines neighbours, then neighbouring pairs, and so on, which keeps rounding errors small and the chain short.
template <class T, int Count, class Combine>
ESTOC_DEVICE T thread_reduce(const T (&values)[Count], Combine combine) {
  return detail::combine_pairwise<0, Count>(values, combine);
}

template <class T, class Combine>
ESTOC_DEVICE T thread_reduce(const T& value, Combine /*combine*/) {
  return value;
}

/// Combines by shuffles the lanes that differ only along `axis`. Every lane calls it.
template <class Values, class Combine>
ESTOC_DEVICE auto warp_reduce(const Values& values, Combine combine, Extent block, BlockAxis axis = BlockAxis::x) {
  return detail::combine_piece(thread_reduce(values, combine), combine, detail::ThreadLines::of(block, axis));
}

/// The same for a constant shape. By default it combines each whole warp, in a block of whole warps.
template <Extent Block = Extent{warp_threads}, BlockAxis Axis = BlockAxis::x, class Values, class Combine>
ESTOC_DEVICE auto warp_reduce(const Values& values, Combine combine) {
  constexpr detail::ThreadLines lines = detail::lines_of<Block, Axis>();
  return detail::combine_piece(thread_reduce(values, combine), combine, lines);
}

/// Lives in shared memory, and combines all the threads of a block that differ only along `Axis`.
template <class T, Extent Block, BlockAxis Axis = BlockAxis::x>
class BlockReduction {
 public:
  using Value = T;
  static constexpr unsigned most_lines = detail::lines_of<Block, Axis>().count();

  /// Every thread of the block calls this, and may call it again at once. It is a block barrier only if the axis spans
  /// several warps.
  template <class Combine>
  ESTOC_DEVICE T reduce(T value, Combine combine) {
    return detail::combine_line(value, combine, lines(), partials_);
  }

  template <int Count, class Combine>
  ESTOC_DEVICE T reduce(const T (&values)[Count], Combine combine) {
    return reduce(thread_reduce(values, combine), combine);
  }

 private:
  template <class>
  friend class ClusterReduction;

  ESTOC_DEVICE static detail::ThreadLines lines() {
    constexpr detail::ThreadLines constant = detail::lines_of<Block, Axis>();
    return constant;
  }

  static constexpr unsigned pieces = detail::lines_of<Block, Axis>().most_pieces();
  T partials_[pieces > 1 ? pieces* most_lines : 1];
};

/// A `BlockReduction` whose shape and axis are given with each call, for blocks of at most `MostThreads`.
template <class T, int MostThreads = 1024>
class DynamicBlockReduction {
 public:
  using Value = T;
  static constexpr unsigned most_lines = MostThreads;

  template <class Values, class Combine>
  ESTOC_DEVICE T reduce(const Values& values, Combine combine, Extent block, BlockAxis axis = BlockAxis::x) {
    return detail::combine_line<T>(thread_reduce(values, combine), combine, lines(block, axis), partials_);
  }

 private:
  template <class>
  friend class ClusterReduction;

  ESTOC_DEVICE static detail::ThreadLines lines(Extent block, BlockAxis axis = BlockAxis::x) {
    return detail::ThreadLines::of(block, axis);
  }

  T partials_[MostThreads];
};

}  // namespace estoc
