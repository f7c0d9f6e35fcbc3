#include <estoc/layout/algebra.hpp>
#include <estoc/numeric/floats.hpp>

static_assert(static_cast<float>(estoc::e4m3(1000.0F)) == 448);
