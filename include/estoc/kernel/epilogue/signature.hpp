// Whether a functor's parameters match the extras of its call. Only device code may ask, because nvcc's host compiler
// sees a placeholder for a `__device__` lambda.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include <estoc/config.hpp>
#include <estoc/element_index.hpp>

namespace estoc::detail {

/// Looks for an integer among the parameters that follow those of `Before`. Braces forbid narrowing, so a parameter is
/// an integer if it takes `{true}` but not `{1.0F}`. An `auto` takes neither, so no generic body is compiled anew.
template <class Functor, class... Before>
struct ParametersAfter {
  template <class Given, class... After>
  static constexpr bool next_takes = requires(const Functor& functor, Given given) {
    functor(std::declval<Before>()..., {given}, std::declval<After>()...);
  };

  template <class Next, class... After>
  ESTOC_HOST_DEVICE static constexpr bool truncate() {
    bool found = false;
    if constexpr (std::is_same_v<Next, float>) found = next_takes<bool, After...> && !next_takes<float, After...>;
    if constexpr (sizeof...(After) > 0) {
      found = found || ParametersAfter<Functor, Before..., Next>::template truncate<After...>();
    }
    return found;
  }
};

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

  ESTOC_HOST_DEVICE static constexpr bool truncates_an_input() {
    if constexpr (takes_index) {
      return ParametersAfter<Functor>::template truncate<float&, Arguments..., const ElementIndex&>();
    } else {
      return ParametersAfter<Functor>::template truncate<float&, Arguments...>();
    }
  }
};

}  // namespace estoc::detail
