#pragma once

#include <array>

#include <estoc/conv.hpp>

#include "ops/conv/problem.hpp"

namespace estoc::detail {

/// What x's and w's shapes and the options fix. Its constructor throws if they do not fit together.
struct ConvGeometry {
  /// A tensor's shape, and what to call it in an error.
  struct Shape {
    std::string_view name;
    const Dims& extents;
  };

  ConvGeometry(std::string_view call, const Shape& x, const Shape& w, const ConvOptions& options);

  std::array<ConvAxis, conv_axes> axes;
  Dims y;
};

}  // namespace estoc::detail
