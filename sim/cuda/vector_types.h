// The simulator's stand-in for CUDA's vector types.
#pragma once

// clang-format off
#define ESTOC_SIM_VECTORS(name, T)                                                  \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                \
  struct name##3 { T x, y, z; };                                                    \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };     \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                     \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }             \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
ESTOC_SIM_VECTORS(char, signed char)
ESTOC_SIM_VECTORS(uchar, unsigned char)
ESTOC_SIM_VECTORS(short, short)
ESTOC_SIM_VECTORS(ushort, unsigned short)
ESTOC_SIM_VECTORS(int, int)
ESTOC_SIM_VECTORS(uint, unsigned)
ESTOC_SIM_VECTORS(longlong, long long)
ESTOC_SIM_VECTORS(ulonglong, unsigned long long)
ESTOC_SIM_VECTORS(float, float)
ESTOC_SIM_VECTORS(double, double)
#undef ESTOC_SIM_VECTORS
// clang-format on

struct dim3 {
  unsigned x, y, z;

  // NOLINTBEGIN(google-explicit-constructor): launch code relies on these conversions.
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1) : x(width), y(height), z(depth) {}
  constexpr dim3(uint3 other) : x(other.x), y(other.y), z(other.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
  // NOLINTEND(google-explicit-constructor)
};
