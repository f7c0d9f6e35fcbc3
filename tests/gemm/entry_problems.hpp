// The problems that the entries of the manifest are tried on.
#pragma once

#include <vector>

#include "support/gemm_case.hpp"

namespace estoc::test {

/// Problems that an entry is likely to take or refuse together, whatever their factors.
struct Form {
  const char* name;
  std::vector<GemmSpec> variants;
  /// An entry takes the form if it takes one of this many first variants.
  std::size_t essential;
  /// The most used come first.
  std::vector<Factors> families;
};

/// The dense form is the first.
const std::vector<Form>& forms();

/// A variant with these factors, and with what their types rule out changed.
GemmSpec with_factors(GemmSpec variant, const Factors& factors);

}  // namespace estoc::test
