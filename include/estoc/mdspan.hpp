// Views of an `mdspan`. Any one with the standard's members will do, so this includes neither std's nor CUDA's.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>

#include <estoc/error.hpp>
#include <estoc/numeric/floats.hpp>
#include <estoc/numeric/narrow_integers.hpp>
#include <estoc/view.hpp>

namespace estoc {
namespace detail {

template <class T>
constexpr std::optional<DType> dtype_of() {
  // A span of a narrower type gives each element a byte, where a view packs them.
#define ESTOC_MATCH(name, bits, kind, Type) \
  if (std::is_same_v<T, Type> && !is_sub_byte(DType::name)) return DType::name;
  ESTOC_DTYPES(ESTOC_MATCH)
#undef ESTOC_MATCH
  return std::nullopt;
}

}  // namespace detail

/// For elements of a type that estoc does not know, such as CUDA's `__half`, which hold the bits of a `dtype`.
template <class Mdspan>
View view_of(const Mdspan& span, DType dtype, Device device = {}) {
  using Element = typename Mdspan::element_type;
  static_assert(Mdspan::is_always_strided(), "a view needs an mdspan whose layout has strides");
  static_assert(std::is_same_v<typename Mdspan::reference, Element&>, "a view needs an mdspan of plain memory");
  if (sizeof(Element) != static_cast<std::size_t>(size_of(dtype))) {
    throw Error(Error::Kind::type, std::string("view_of: dtype is ") + name_of(dtype) + ", but it must have the " +
                                       std::to_string(sizeof(Element)) + " bytes of the span's elements");
  }
  Dims shape;
  Dims strides;
  if constexpr (Mdspan::rank() > 0) {
    for (typename Mdspan::rank_type axis = 0; axis < Mdspan::rank(); ++axis) {
      shape.push_back(static_cast<std::int64_t>(span.extent(axis)));
      strides.push_back(static_cast<std::int64_t>(span.stride(axis)));
    }
  }
  return {span.data_handle(), dtype, shape, strides, device};
}

/// The same elements, on `device`. A span of const elements gives a view that cannot be an output.
template <class Mdspan>
View view_of(const Mdspan& span, Device device = {}) {
  constexpr std::optional<DType> dtype = detail::dtype_of<typename Mdspan::value_type>();
  static_assert(dtype.has_value(), "estoc does not know the mdspan's element type, so view_of needs a DType");
  return view_of(span, *dtype, device);
}

}  // namespace estoc
