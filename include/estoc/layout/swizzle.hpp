// Swizzles, with `to_string` and errors at run time.
#pragma once

#include "estoc/layout/device/swizzle.hpp"
#include "estoc/layout/host.hpp"
