#pragma once

#include <cstdint>

namespace estoc::detail::cpu {

/// Narrowest first. A CPU that has one has all those before it.
enum class VectorUnit : std::uint8_t { portable, avx2, avx512 };

const char* name_of(VectorUnit unit);

/// The widest that this CPU and its operating system support.
VectorUnit widest_vector_unit();

}  // namespace estoc::detail::cpu
