// `DType`, the element type of a view, and its functions. They are in numeric/device/dtype.hpp; this adds their errors.
#pragma once

#include <string>

#include <estoc/error.hpp>
#include <estoc/numeric/device/dtype.hpp>

namespace estoc::detail {

template <class>
void throw_wrong_type(const char* function, DType type, const char* rule) {
  throw Error(Error::Kind::type, std::string(function) + ": the type is " + name_of(type) + ", but it must be " + rule);
}

}  // namespace estoc::detail
