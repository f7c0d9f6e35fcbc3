// The algebra and swizzles, as the headers in tile/ include them. Under nvcc, which parses a file three times, the host
// side is left out.
#pragma once

#include "estoc/layout/device/swizzle.hpp"

#if !defined(__CUDACC__)
#include "estoc/layout/host.hpp"
#endif
