// The arguments of one launch of a Hopper GEMM kernel.
#pragma once

#include <estoc/arch/types.hpp>
#include <estoc/kernel/head_start.hpp>
#include <estoc/tile/block_scales.hpp>
#include <estoc/tile/epilogue.hpp>
#include <estoc/tile/group_tiles.hpp>
#include <estoc/tile/operand_load.hpp>
#include <estoc/tile/partial_sums.hpp>
#include <estoc/tile/tile_schedule.hpp>

namespace estoc::detail {

/// What the first load needs comes first and together: each line of a kernel's parameters costs a cache miss.
struct HopperGemmParams {
  OperandMaps a;
  OperandMaps b;
  arch::TensorMap d;
  arch::TensorMap a_scale_map;
  arch::TensorMap b_scale_map;
  TileSchedule schedule;
  int rows = 0;
  int columns = 0;
  int half_offset = 0;  // For a kernel that mixes columns: from a tile's first half of B to its second.
  HeadStart head_start;
  std::uint8_t gatherers = 0;  // The lanes that gather the scales that do not come by TMA.
  bool a_scales_by_tma = false;
  bool b_scales_by_tma = false;
  bool in_turns = false;  // The warpgroups take turns, even if they have two passes.
  arch::Eviction weight_eviction = arch::Eviction::normal;
  ScaleSource a_scales;
  ScaleSource b_scales;
  Epilogue epilogue;
  StreamKWorkspace workspace;
  GroupGrid groups;
};

/// A launch has at most 32,764 bytes of parameters.
inline constexpr int most_listed_problems = 32'000 / sizeof(HopperGemmParams);

template <int Problems, class Functor>
struct HopperGemmArguments {
  HopperGemmParams problems[Problems];
  int count;
  Functor functor;
};

}  // namespace estoc::detail
