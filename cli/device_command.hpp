#pragma once

namespace estoc::cli {

/// `estoc device`: what the hardware offers.
int run_device();

}  // namespace estoc::cli
