// The metadata of a 2:4-sparse weight, on which `sparsify` and the kernels agree.
//
// Each 16 of K in a row have a word of 16 bits, and those are contiguous down the rows, as TMA loads them best. Each
// four of K have 4 bits of it, from the lowest on: the place of the first value that is kept, and then that of the
// second.
#pragma once

#include <cstdint>

namespace estoc::detail {

inline constexpr int metadata_depth = 16;

/// Words are stored with these bits flipped. So the zeros that TMA supplies past an edge stand for places 0 and 1,
/// where two equal places would leave the tensor core's result undefined.
inline constexpr std::uint32_t metadata_flips = 0x4444;

}  // namespace estoc::detail
