// The callers' API. It needs no CUDA header.
#pragma once

#include <estoc/allocator.hpp>
#include <estoc/attention.hpp>
#include <estoc/buffer.hpp>
#include <estoc/conv.hpp>
#include <estoc/device.hpp>
#include <estoc/einsum.hpp>
#include <estoc/error.hpp>
#include <estoc/gemm.hpp>
#include <estoc/grouped_gemm.hpp>
#include <estoc/manifest.hpp>
#include <estoc/moe.hpp>
#include <estoc/prepack.hpp>
#include <estoc/quantize.hpp>
#include <estoc/reduce.hpp>
#include <estoc/route.hpp>
#include <estoc/sparsify.hpp>
#include <estoc/tuning.hpp>
#include <estoc/version.hpp>
#include <estoc/view.hpp>
