// Compile-time checks that a name of release 0.1.0 still means what it did. Nothing that they name is instantiated or
// linked, unless its return type is deduced.
#pragma once

#include <type_traits>
#include <utility>

/// An lvalue of a type, for an expression that is never evaluated.
template <class T>
T& any();

/// The expression compiles, and has this type.
#define PIN_TYPE(Type, ...) static_assert(std::is_same_v<decltype(__VA_ARGS__), Type>)

/// One overload of the function has exactly this signature.
#define PIN_FUNCTION(name, ...) \
  static_assert(std::is_pointer_v<decltype(static_cast<std::add_pointer_t<__VA_ARGS__>>(&name))>)

/// The enumerators count up from 0, in this order.
template <auto... Enumerators>
constexpr bool counts_up() {
  int next = 0;
  return ((static_cast<int>(Enumerators) == next++) && ...);
}
