// The extras of `custom_gemm`: each declares one more parameter of the functor, and the tensor behind it.
//
// Tensors are f32, f16 or bf16, with any strides. The product is [M, N], or [B, M, N] with batches. A vector or a
// scalar may then have a leading axis of B. Without it the batches share an input, and a reduction runs over all of
// them.
#pragma once

#include <estoc/kernel/epilogue/params.hpp>
#include <estoc/view.hpp>

namespace estoc {
namespace detail {

template <ExtraRole Role, class ReducerType = void>
struct Extra {
  static constexpr ExtraRole role = Role;
  using Reducer = ReducerType;

  View view;
};

template <class T>
inline constexpr bool is_extra = false;
template <ExtraRole Role, class Reducer>
inline constexpr bool is_extra<Extra<Role, Reducer>> = true;

}  // namespace detail

namespace epilogue {

/// The functor gets a `float`: one value in the GPU's memory, of no axes or of shape [1].
inline auto scalar(const View& value) { return detail::Extra<detail::ExtraRole::scalar>{value}; }
/// The functor gets a `float`: the value for its row, from a vector [M].
inline auto per_row(const View& vector) { return detail::Extra<detail::ExtraRole::per_row>{vector}; }
/// The functor gets a `float`: the value for its column, from a vector [N].
inline auto per_column(const View& vector) { return detail::Extra<detail::ExtraRole::per_column>{vector}; }
/// The functor gets a `float`: its element of a matrix that broadcasts to the product's shape.
inline auto input(const View& matrix) { return detail::Extra<detail::ExtraRole::input>{matrix}; }

/// The functor sets a `float&`: its element of a matrix that has the product's shape.
inline auto output(const View& matrix) { return detail::Extra<detail::ExtraRole::output>{matrix}; }

/// The functor sets a reference to a term. All the terms become one result, of no axes or of shape [1].
template <class Reducer>
auto reduce_all(const View& result) {
  return detail::Extra<detail::ExtraRole::reduce_all, Reducer>{result};
}
/// Likewise, but each row's terms become one element of a vector [M].
template <class Reducer>
auto reduce_per_row(const View& results) {
  return detail::Extra<detail::ExtraRole::reduce_per_row, Reducer>{results};
}
/// Likewise, but each column's terms become one element of a vector [N].
template <class Reducer>
auto reduce_per_column(const View& results) {
  return detail::Extra<detail::ExtraRole::reduce_per_column, Reducer>{results};
}

}  // namespace epilogue
}  // namespace estoc
