// Copying a tile between global memory, shared memory and registers, each thread moving its share of a `Partition`.
//
// A tile here is a tensor or a `GlobalTile`. `Width` neighbouring values move as one vector: a width that the constant
// layouts cannot keep contiguous and aligned fails to compile, and a pointer or a stride that cannot is copied one
// element at a time. Nothing beyond a matrix's edge is touched. Thread t of a block is thread `t % threads` of the
// partition, so each warp can have a tile of its own. No function here waits for another thread.
#pragma once

#include <type_traits>

#include <estoc/arch/arch.hpp>
#include <estoc/tile/detail/vector_access.hpp>
#include <estoc/tile/global_matrix.hpp>
#include <estoc/tile/partition.hpp>
#include <estoc/tile/tensor.hpp>

namespace estoc {
namespace detail {

template <class Share>
using ValueOf = std::remove_extent_t<decltype(Share::values)>;

template <int Width, class Share, class Tile>
ESTOC_DEVICE void load_vectors(Share& fragment, const Tile& tile, ValueOf<Share> fill) {
  using Element = typename Tile::Element;
  VectorAccess<Share, Tile, Width>::for_each(tile, [&](int value, const Element* first, int valid) {
    Vector<Element, Width> vector{};
    if (valid > 0) vector.load(first);
    ESTOC_UNROLL
    for (int i = 0; i < Width; ++i) {
      fragment.values[value + i] = valid > 0 ? static_cast<ValueOf<Share>>(vector.elements[i]) : fill;
    }
  });
}

template <int Width, class Tile, class Share>
ESTOC_DEVICE void store_vectors(Tile& tile, const Share& fragment) {
  using Element = typename Tile::Element;
  VectorAccess<Share, std::remove_const_t<Tile>, Width>::for_each(tile, [&](int value, Element* first, int valid) {
    Vector<Element, Width> vector;
    ESTOC_UNROLL
    for (int i = 0; i < Width; ++i) vector.elements[i] = static_cast<Element>(fragment.values[value + i]);
    if (valid > 0) vector.store(first);
  });
}

}  // namespace detail

/// Reads this thread's share into a `Fragment` or an `Accumulator`, converting it. Beyond an edge it reads `fill`.
template <int Width = 1, class Share, class Tile>
ESTOC_DEVICE void load_fragment(Share& fragment, const Tile& tile, detail::ValueOf<Share> fill = {}) {
  using Vectors = detail::VectorAccess<Share, Tile, Width>;
  if (Vectors::is_aligned(tile) && Vectors::is_whole(tile)) return detail::load_vectors<Width>(fragment, tile, fill);
  detail::load_vectors<1>(fragment, tile, fill);
}

/// Writes this thread's share from a `Fragment` or an `Accumulator`, converting it.
template <int Width = 1, class Tile, class Share>
ESTOC_DEVICE void store_fragment(Tile&& tile, const Share& fragment) {
  using Vectors = detail::VectorAccess<Share, std::remove_cvref_t<Tile>, Width>;
  if (Vectors::is_aligned(tile) && Vectors::is_whole(tile)) return detail::store_vectors<Width>(tile, fragment);
  detail::store_vectors<1>(tile, fragment);
}

/// Copies through registers, converting. Beyond the source's edge it reads zeros.
template <class Owners, int Width = 1, class To, class From>
ESTOC_DEVICE void copy_tile(To&& to, const From& from) {
  Fragment<typename From::Element, Owners> fragment;
  load_fragment<Width>(fragment, from);
  store_fragment<Width>(to, fragment);
}

/// Starts a copy from global to shared memory by cp.async, with zeros beyond the edge. A vector is 4, 8 or 16 bytes.
/// Finish it with `arch::copy_async_commit` and `arch::copy_async_wait`, or with a pipeline's `expect_copies`.
template <class Owners, int Width = 1, class To, class T, int Rows, int Columns>
ESTOC_DEVICE void copy_tile_async(To&& to, const GlobalTile<T, Rows, Columns>& from) {
  using Shared = std::remove_cvref_t<To>;
  using Element = typename Shared::Element;
  using Source = detail::VectorAccess<Owners, GlobalTile<T, Rows, Columns>, Width>;
  static_assert(std::is_same_v<Element, std::remove_const_t<T>>, "cp.async cannot convert between element types");
  static_assert(!detail::is_global_tile<Shared>, "cp.async writes only to shared memory");
  constexpr int element_bytes = sizeof(Element);
  const int thread = detail::owner_index<Owners>();

  if (Source::is_aligned(from) && detail::VectorAccess<Owners, Shared, Width>::is_aligned(to)) {
    const auto start = [&](int value, const Element* first, int valid) {
      Element& landing = to(Owners::row(thread, value), Owners::column(thread, value));
      arch::copy_async<Width * element_bytes>(&landing, first, valid * element_bytes);
    };
    if (from.contains(Rows - 1, Columns - 1)) {
      // A constant size saves about ten instructions a vector.
      Source::for_each(from, [&](int value, const Element* first, int /*valid*/) { start(value, first, Width); });
    } else {
      Source::for_each(from, start);
    }
    return;
  }
  ESTOC_NO_UNROLL
  for (int value = 0; value < Owners::count; ++value) {
    const int row = Owners::row(thread, value);
    const int column = Owners::column(thread, value);
    to(row, column) = from.contains(row, column) ? from(row, column) : Element{};
  }
  // An arrival that follows cp.async does not publish ordinary writes by itself.
  __threadfence_block();
}

}  // namespace estoc
