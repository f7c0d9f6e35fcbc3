// Rearranging the modes of a layout, with `to_string` and errors at run time.
#pragma once

#include "estoc/layout/device/modes.hpp"
#include "estoc/layout/host.hpp"
