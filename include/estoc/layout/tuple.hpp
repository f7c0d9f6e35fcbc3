// `Tuple`, with `to_string` and errors at run time.
#pragma once

#include "estoc/layout/device/tuple.hpp"
#include "estoc/layout/host.hpp"
