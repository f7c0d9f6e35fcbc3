#pragma once

#include <locale>
#include <sstream>
#include <string>
#include <type_traits>

#include <estoc/error.hpp>
#include <estoc/view.hpp>

namespace estoc::detail {

/// The parts, printed one after another.
template <class... Parts>
std::string message(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  const auto print = [&text]<class Part>(const Part& part) {
    if constexpr (std::is_same_v<Part, DType>) {
      text << name_of(part);
    } else if constexpr (std::is_same_v<Part, Dims> || std::is_same_v<Part, Device>) {
      text << to_string(part);
    } else {
      text << part;
    }
  };
  (print(parts), ...);
  return text.str();
}

template <Error::Kind kind = Error::Kind::value, class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw Error(kind, message(parts...));
}

}  // namespace estoc::detail
