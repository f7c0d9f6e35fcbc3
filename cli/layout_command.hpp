#pragma once

#include <string>

namespace estoc::cli {

struct LayoutArguments {
  std::string expression;  ///< "-" reads one expression per line of the standard input.
  std::string svg;
  std::string threads;
  int element_bits = 32;
  int vector = 1;
};

/// `estoc layout`: evaluates an expression of the layout algebra and shows the result.
int run_layout(const LayoutArguments& arguments);

}  // namespace estoc::cli
