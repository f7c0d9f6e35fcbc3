// All the parts for writing kernels. Each also has a header of its own, which compiles sooner.
#pragma once

#include <estoc/layout/banks.hpp>
#include <estoc/tile/accumulator.hpp>
#include <estoc/tile/block_swizzle.hpp>
#include <estoc/tile/box.hpp>
#include <estoc/tile/cluster_reduction.hpp>
#include <estoc/tile/cuda_check.hpp>
#include <estoc/tile/geometry.hpp>
#include <estoc/tile/global_matrix.hpp>
#include <estoc/tile/grid.hpp>
#include <estoc/tile/launch.hpp>
#include <estoc/tile/partition.hpp>
#include <estoc/tile/pipeline.hpp>
#include <estoc/tile/reduction.hpp>
#include <estoc/tile/shared_tile.hpp>
#include <estoc/tile/staged_store.hpp>
#include <estoc/tile/tensor.hpp>
#include <estoc/tile/tensor_map.hpp>
#include <estoc/tile/thread_index.hpp>
#include <estoc/tile/thread_lines.hpp>
#include <estoc/tile/tiled_copy.hpp>
#include <estoc/tile/tma_copy.hpp>
#include <estoc/tile/warp.hpp>
#include <estoc/tile/warp_mma.hpp>
#include <estoc/tile/warpgroup_mma.hpp>
