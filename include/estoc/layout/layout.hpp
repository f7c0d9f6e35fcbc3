// `Layout`, with `to_string` and errors at run time.
#pragma once

#include "estoc/layout/device/layout.hpp"
#include "estoc/layout/host.hpp"
