#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include <estoc/error.hpp>

namespace estoc::test {

/// Whether `call` throws an error of this kind whose message holds all the parts, in order.
inline testing::AssertionResult throws(Error::Kind kind, std::initializer_list<std::string_view> parts,
                                       const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    const std::string text = error.what();
    if (error.kind() != kind) return testing::AssertionFailure() << "the wrong kind of error: " << text;
    std::size_t position = 0;
    for (const std::string_view part : parts) {
      position = text.find(part, position);
      if (position == std::string::npos) return testing::AssertionFailure() << "no \"" << part << "\" in: " << text;
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace estoc::test
