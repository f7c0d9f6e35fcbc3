// Small kernels that ready the workspace for a GEMM on the same stream.
#pragma once

#include <cstdint>

#include <estoc/detail/matrix.hpp>
#include <estoc/device.hpp>
#include <estoc/tile/geometry.hpp>

namespace estoc::detail {

/// The side of the square that a CTA copies.
inline constexpr int repack_tile = 64;

/// Copies matrices of any strides. If the types differ or there are scales, `to` is of a floating-point type, and gets
/// the values that `from` stands for. `extent` is (columns, rows, batches).
void repack(const ScaledMatrix& from, const Matrix& to, const Extent& extent, Device device, int max_sms,
            Stream stream);

/// Unlike a memset, this keeps a chain of dependent launches unbroken.
void clear_counters(std::uint32_t* counters, std::int64_t count, Stream stream);

}  // namespace estoc::detail
