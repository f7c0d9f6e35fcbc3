// The compiler's own 16-byte vectors, which become SSE2, NEON or whatever the target has.
#include "cpu/vector/table.hpp"

namespace estoc::detail::cpu {
namespace {

struct Portable {
  static constexpr int lanes = 4;
  static constexpr int registers = 16;
  static constexpr int tile_rows = 6;
  using Vector [[gnu::vector_size(16)]] = float;
  using Halves [[gnu::vector_size(16)]] = std::uint16_t;
  using Words [[gnu::vector_size(16)]] = std::uint32_t;

  static Vector multiply_add(Vector a, Vector b, Vector sum) {
#if defined(__FP_FAST_FMAF) || defined(__ARM_FEATURE_FMA)
    for (int lane = 0; lane < lanes; ++lane) sum[lane] = __builtin_fmaf(a[lane], b[lane], sum[lane]);
    return sum;
#else
    return a * b + sum;
#endif
  }

  static Halves sign_extend_bytes(const void* from) {
    using Bytes [[gnu::vector_size(8)]] = std::int8_t;
    return __builtin_convertvector(read<Bytes>(from), Halves);
  }

  static Chunk<Portable> from_f16(Halves halves) {
    using AllWords [[gnu::vector_size(32)]] = std::uint32_t;
    const auto words = __builtin_bit_cast(Chunk<Portable>, __builtin_convertvector(halves, AllWords));
    return {decode_f16(__builtin_bit_cast(Words, words.low)), decode_f16(__builtin_bit_cast(Words, words.high))};
  }

  static Vector decode_f16(Words words) {
    const Words magnitude = words & 0x7fff;
    const auto special = __builtin_bit_cast(Words, magnitude >= 0x7c00);
    const auto subnormal = __builtin_bit_cast(Words, magnitude < 0x400);
    // A subnormal is read as if its exponent were 1, which adds the smallest normal number to it.
    const Words bits = (magnitude << 13) + (112 << 23) + (special & (112 << 23)) + (subnormal & (1 << 23));
    const Vector value = __builtin_bit_cast(Vector, bits) - __builtin_bit_cast(Vector, subnormal & (113 << 23));
    return __builtin_bit_cast(Vector, __builtin_bit_cast(Words, value) | (words ^ magnitude) << 16);
  }

  static Vector from_bf16(const void* from) {
    using Four [[gnu::vector_size(8)]] = std::uint16_t;
    return __builtin_bit_cast(Vector, __builtin_convertvector(read<Four>(from), Words) << 16);
  }

  static Vector gather_quads(const float* from, std::int64_t /*pitch*/) { return read<Vector>(from); }
  static Vector zip_low(Vector a, Vector b) { return Vector{a[0], b[0], a[1], b[1]}; }
  static Vector zip_high(Vector a, Vector b) { return Vector{a[2], b[2], a[3], b[3]}; }
};

}  // namespace

constexpr Routines portable_routines = routines_of<Portable>;

}  // namespace estoc::detail::cpu
