// Small kernels that ready the workspace for a GEMM on the same stream.
#pragma once

#include <cstdint>

#include <estoc/detail/matrix.hpp>
#include <estoc/device.hpp>
#include <estoc/tile/geometry.hpp>

namespace estoc::detail {

/// Copies 8-bit or 16-bit matrices of any strides to ones whose rows are contiguous. `extent` is (columns, rows,
/// batches).
void repack(const Matrix& from, const Matrix& to, const Extent& extent, int max_sms, Stream stream);

/// Unlike a memset, this keeps a chain of dependent launches unbroken.
void clear_counters(std::uint32_t* counters, std::int64_t count, Stream stream);

}  // namespace estoc::detail
