// Whether a functor's parameters match the extras of its call. Only device code may ask, because nvcc's host compiler
// sees a placeholder for a `__device__` lambda.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include <estoc/element_index.hpp>

namespace estoc::detail {

template <class Functor, class Indices, class... Arguments>
struct Signature;

/// `Arguments` follow the product's value: a `float` for what is read, and a reference for what the functor sets.
template <class Functor, std::size_t... Nth, class... Arguments>
struct Signature<Functor, std::index_sequence<Nth...>, Arguments...> {
  static constexpr bool takes_index = std::is_invocable_v<const Functor&, float&, Arguments..., const ElementIndex&>;

  /// It tries only the form that is called, since trying the other could compile a generic functor's body, and fail.
  template <class Result, class... Given>
  static constexpr bool gives =
      std::conditional_t<takes_index,
                         std::is_invocable_r<Result, const Functor&, float&, Given..., const ElementIndex&>,
                         std::is_invocable_r<Result, const Functor&, float&, Given...>>::value;

  static constexpr bool matches = gives<void, Arguments...>;
  static constexpr bool gives_float = gives<float, Arguments...>;

  /// A parameter that also binds to a temporary may be a copy, and then whatever the functor set would be lost.
  template <std::size_t Which>
  static constexpr bool binds_temporary =
      gives<void, std::conditional_t<Nth == Which, std::remove_reference_t<Arguments>, Arguments>...>;

  static constexpr bool sets_outputs = (... && !(std::is_reference_v<Arguments> && binds_temporary<Nth>));
};

}  // namespace estoc::detail
