// `at`, which evaluates a constant layout in a kernel, with `to_string` and errors at run time.
#pragma once

#include "estoc/layout/device/at.hpp"
#include "estoc/layout/host.hpp"
