// What the host and the direct GEMM kernel agree on: its configuration, and a launch's arguments.
#pragma once

#include <estoc/kernel/common/params.hpp>

namespace estoc::detail {

struct DirectGemmConfig {
  DType type = DType::f32;
  int rows = 1;  // Of D, in one thread. Together they are a patch.
  int columns = 1;
  int unroll = 8;  // The steps along K whose loads are in flight together.
  int ctas_per_sm = 8;
};

struct DirectGemmParams {
  StridedOperand a;
  StridedOperand b;
  KSlices slices;
  KLanes lanes;
  std::uint32_t patches = 0;  // Of one slice, in all its batches.
  std::uint32_t ctas = 0;     // Of all the slices.
  FastDivisor<std::uint32_t> ctas_per_slice;
  FastDivisor<std::uint32_t> patches_per_matrix;
  FastDivisor<std::uint32_t> patches_per_line;  // Along the axis that neighbouring threads follow.
  bool follows_rows = false;                    // That axis is M.
  // A patch's rows lie so far apart, and its columns, so that neighbouring threads touch neighbouring elements.
  int row_step = 0;
  int column_step = 0;
  EpilogueParams epilogue;
};

/// A compiled kernel, as the library's host code sees it.
struct DirectInstance {
  DirectGemmConfig config;
  void (*kernel)(DirectGemmParams) = nullptr;
  int shared_bytes = 0;
};

}  // namespace estoc::detail
