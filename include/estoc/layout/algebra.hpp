// The algebra of layouts, with `to_string` and errors at run time.
#pragma once

#include "estoc/layout/device/algebra.hpp"
#include "estoc/layout/host.hpp"
