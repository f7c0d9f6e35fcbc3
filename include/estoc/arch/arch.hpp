// One function per instruction that CUDA C++ has no name for. Include this header, not its parts: it is the one place
// where the simulator takes the hardware's place.
#pragma once

#include <estoc/arch/math.hpp>
#include <estoc/arch/types.hpp>

#if defined(ESTOC_SIMULATOR)
#include <estoc/sim/arch.hpp>
#elif defined(__CUDACC__)
#include <estoc/arch/cluster.hpp>
#include <estoc/arch/copy.hpp>
#include <estoc/arch/mbarrier.hpp>
#include <estoc/arch/mma.hpp>
#include <estoc/arch/thread.hpp>
#include <estoc/arch/tma.hpp>
#include <estoc/arch/tma_im2col.hpp>
#include <estoc/arch/wgmma.hpp>
#else
#error "Kernel code needs nvcc, or else the simulator: link the target estoc::sim"
#endif
