// `Tiler`, with `to_string` and errors at run time.
#pragma once

#include "estoc/layout/device/tiler.hpp"
#include "estoc/layout/host.hpp"
