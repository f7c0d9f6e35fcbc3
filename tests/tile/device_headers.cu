// The parts that kernels are written with must not bring in the host's library. Preprocessing this file is the test.
#include <estoc/layout/for_kernels.hpp>
#include <estoc/numeric/device/fast_divisor.hpp>
#include <estoc/tile/cluster_reduction.hpp>
#include <estoc/tile/device/block_swizzle.hpp>
#include <estoc/tile/global_tensor.hpp>
#include <estoc/tile/initialize_pipelines.hpp>
#include <estoc/tile/mailbox.hpp>
#include <estoc/tile/message_pipeline.hpp>
#include <estoc/tile/packed_tile.hpp>
#include <estoc/tile/print.hpp>
#include <estoc/tile/register_operand.hpp>
#include <estoc/tile/rows.hpp>
#include <estoc/tile/staged_store.hpp>
#include <estoc/tile/tile_queue.hpp>
#include <estoc/tile/tiled_copy.hpp>
#include <estoc/tile/warp_mma.hpp>

#if defined(_GLIBCXX_STRING) || defined(_LIBCPP_STRING)
#error "a header for kernels includes <string>"
#endif
