// Arrays in shared memory or registers, whose layout is a constant. A tensor is any type with an `Element`, a `layout`,
// `rows`, `columns`, `elements` and a call operator: `Tensor`, `TensorView` and `SharedTile` all are.
#pragma once

#include <type_traits>

#include <estoc/config.hpp>
#include <estoc/layout/for_kernels.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc {
namespace detail {

ESTOC_PORTABLE constexpr Swizzle swizzle_of(const Layout& /*layout*/) { return {}; }
ESTOC_PORTABLE constexpr Swizzle swizzle_of(const SwizzledLayout& swizzled) { return swizzled.swizzle; }

ESTOC_PORTABLE constexpr bool composes(const Layout& outer, const Layout& inner) {
  Verdict verdict;
  compose(outer, inner, verdict);
  return !verdict.failed;
}

ESTOC_PORTABLE constexpr bool composes(const Layout& outer, const Tiler& inner) {
  Verdict verdict;
  by_mode(compose, outer, inner.entries, verdict);
  return !verdict.failed || inner.entries.rank() > outer.rank();  // That breaks another rule, which `compose` names.
}

template <class T, auto L>
struct TensorShape {
  using Element = std::remove_const_t<T>;
  static constexpr auto layout = L;
  static constexpr int rows = static_cast<int>(size(unswizzled(L).mode(0)));
  static constexpr int columns = static_cast<int>(size(L)) / rows;
};

}  // namespace detail

/// Holds the elements of a `Layout` or `SwizzledLayout`. It may be part of a kernel's shared storage, or a local
/// variable, which stays in registers while every index is a constant.
template <class T, auto L>
struct Tensor : detail::TensorShape<T, L> {
  /// Takes one index, or one for each top-level mode.
  template <class... Indices>
  ESTOC_HOST_DEVICE T& operator()(Indices... indices) {
    return elements[at<L>(indices...)];
  }

  template <class... Indices>
  ESTOC_HOST_DEVICE const T& operator()(Indices... indices) const {
    return elements[at<L>(indices...)];
  }

  alignas(16) T elements[cosize(L)];
};

/// Sees elements that something else holds, such as `TensorView<float, row_major(4, 4)>(fragment.values)`.
template <class T, auto L>
struct TensorView : detail::TensorShape<T, L> {
  ESTOC_HOST_DEVICE explicit TensorView(T* memory, int first = 0) : elements(memory), origin(first) {}

  template <class... Indices>
  ESTOC_HOST_DEVICE T& operator()(Indices... indices) const {
    constexpr Swizzle swizzle = detail::swizzle_of(L);
    constexpr Layout plain = detail::unswizzled(L);
    return elements[swizzle(origin + at<plain>(indices...))];
  }

  T* elements;
  int origin;  ///< Added to every offset, before the swizzle.
};

namespace detail {

template <class T, auto L>
struct SlabsOf<Tensor<T, L>> {
  static_assert(sizeof(T) == 0, "wgmma reads a SharedTile, whose swizzle a descriptor can name, and not a Tensor");
};

/// A view is a wgmma operand if it is a rectangle of a `SharedTile`, transposed or not.
template <class T, auto L>
struct SlabsOf<TensorView<T, L>> {
  using View = TensorView<T, L>;
  static constexpr Layout plain = unswizzled(L);
  static constexpr bool transposed = at<plain>(1, 0) == 1;
  static constexpr int swizzle_bytes = swizzle_of(L).bits == 0 ? 0 : 16 << swizzle_of(L).bits;
  static constexpr int columns = max(swizzle_bytes, 16) / sizeof(T);

  ESTOC_DEVICE static const void* start(const View& view) { return view.elements + view.origin; }
  ESTOC_HOST_DEVICE static constexpr int offset(int row, int column) {
    return transposed ? at<plain>(column, row) : at<plain>(row, column);
  }

  static constexpr bool is_rectangle() {
    const int view_rows = transposed ? View::columns : View::rows;
    const int view_columns = transposed ? View::rows : View::columns;
    bool holds = view_rows % 8 == 0 && swizzle_of(L).shift == 3 && sizeof(T) << swizzle_of(L).base == 16;
    for (int row = 0; row < view_rows; ++row) holds = holds && offset(row, 0) == row * columns;
    for (int column = 0; column < view_columns; ++column) {
      holds = holds && offset(0, column) == column % columns + column / columns * offset(0, columns);
    }
    return holds;
  }
  static_assert(
      is_rectangle(),
      "a view for wgmma is a swizzled SharedTile, or a multiple of 8 of its rows, cut by tile_of or transposed");
};

template <class Source>
using TensorLayout = std::remove_const_t<decltype(std::remove_reference_t<Source>::layout)>;

template <auto L, class Source>
ESTOC_HOST_DEVICE auto view_of(Source& tensor, int origin) {
  constexpr bool is_view = requires { tensor.origin; };
  if constexpr (is_view) origin += tensor.origin;
  return TensorView<std::remove_reference_t<decltype(tensor.elements[0])>, L>(tensor.elements, origin);
}

}  // namespace detail

/// A view whose element i is element `Map(i)` of the tensor. `Map` is a `Layout` or a `Tiler`.
template <auto Map, class Source, class Result = detail::TensorLayout<Source>>
ESTOC_HOST_DEVICE auto composed(Source&& tensor) {
  using Whole = std::remove_reference_t<Source>;
  static_assert(detail::composes(detail::unswizzled(Whole::layout), Map),
                "a composition must step evenly through the modes of the outer layout");
  constexpr Result layout = compose(Whole::layout, Map);
  static_assert(cosize(layout) <= cosize(Whole::layout), "a view must lie inside its tensor");
  return detail::view_of<layout>(tensor, 0);
}

/// A view of a tensor with its rows and columns swapped.
template <class Source, class = detail::TensorLayout<Source>>
ESTOC_HOST_DEVICE auto transposed(Source&& tensor) {
  using Whole = std::remove_reference_t<Source>;
  constexpr Layout swap{{Whole::columns, Whole::rows}, {Whole::rows, 1}};
  return composed<swap>(tensor);
}

/// A view of one of the `Rows` by `Columns` tiles of a tensor. `row` and `column` count tiles.
template <int Rows, int Columns, class Source, class Result = detail::TensorLayout<Source>>
ESTOC_HOST_DEVICE auto tile_of(Source&& tensor, int row, int column) {
  using Whole = std::remove_reference_t<Source>;
  static_assert(Whole::rows % Rows == 0 && Whole::columns % Columns == 0, "a tensor's tiles must divide it evenly");
  constexpr Layout origins = zipped_divide(detail::unswizzled(Whole::layout), tiler(Rows, Columns)).mode(1);
  constexpr Result layout = compose(Whole::layout, tiler(Rows, Columns));
  return detail::view_of<layout>(tensor, at<origins>(row, column));
}

}  // namespace estoc
