#pragma once

namespace estoc {

/// Which element of D an epilogue's functor is given.
struct ElementIndex {
  int batch = 0;
  int row = 0;
  int column = 0;
};

}  // namespace estoc
