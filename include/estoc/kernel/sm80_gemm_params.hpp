// The arguments of one launch of a GEMM kernel for sm_80 and later.
#pragma once

#include <estoc/tile/epilogue.hpp>
#include <estoc/tile/group_tiles.hpp>

namespace estoc::detail {

struct Sm80GemmParams {
  Matrix a;  // M by K.
  Matrix b;  // N by K.
  int columns = 0;
  int scale_depth = 0;  // How much of K shares its scales: a power of two, up to a stage.
  ScaleSource a_scales;
  ScaleSource b_scales;
  GroupGrid grid;
  Epilogue epilogue;
};

}  // namespace estoc::detail
