// The compiler's own 16-byte vectors, which become SSE2, NEON or whatever the target has.
#include <cmath>

#include "cpu/vector/table.hpp"

namespace estoc::detail::cpu {
namespace {

struct Portable {
  static constexpr int lanes = 4;
  static constexpr int registers = 16;
  static constexpr int tile_rows = 6;
  using Real = float;
  using Vector [[gnu::vector_size(16)]] = float;
  using Doubles [[gnu::vector_size(16)]] = double;
  using Halves [[gnu::vector_size(16)]] = std::uint16_t;
  using Integers [[gnu::vector_size(16)]] = std::int32_t;
  using Words [[gnu::vector_size(16)]] = std::uint32_t;

  template <class Lanes>
  static Lanes multiply_add(Lanes a, Lanes b, Lanes sum) {
#if defined(__FP_FAST_FMAF) || defined(__ARM_FEATURE_FMA)
    for (unsigned lane = 0; lane < sizeof sum / sizeof sum[0]; ++lane)
      sum[lane] = std::fma(a[lane], b[lane], sum[lane]);
    return sum;
#else
    return a * b + sum;
#endif
  }

  static Halves sign_extend_bytes(const void* from) {
    using Bytes [[gnu::vector_size(8)]] = std::int8_t;
    return __builtin_convertvector(read<Bytes>(from), Halves);
  }

  static Vector from_s8(const void* from) { return from_bytes(from, 0x80); }
  static Vector from_u8(const void* from) { return from_bytes(from, 0); }

  /// Every lane gets two bytes, and keeps its own in place. A power of two then brings that down.
  static Vector from_bytes(const void* from, std::int32_t sign) {
    const auto bytes = read<std::array<std::uint8_t, 4>>(from);
    const std::int32_t low = bytes[0] | bytes[1] << 8;
    const std::int32_t high = bytes[2] | bytes[3] << 8;
    const Integers places{1, 256, 1, 256};
    const Integers own = Integers{low, low, high, high} & places * 0xff;
    return __builtin_convertvector((own ^ places * sign) - places * sign, Vector) * Vector{1, 0x1p-8F, 1, 0x1p-8F};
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

  static Vector look_up(const float* table, Integers indices) {
    return Vector{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
  }
  [[gnu::noinline, gnu::flatten]] static Integers look_up_bytes(const void* table, Integers indices) {
    const auto word = [bytes = static_cast<const std::uint8_t*>(table)](std::uint32_t four) {
      return bytes[four & 15] | bytes[four >> 8 & 15] << 8 | bytes[four >> 16 & 15] << 16 | bytes[four >> 24] << 24;
    };
    return Integers{word(indices[0]), word(indices[1]), word(indices[2]), word(indices[3])};
  }

  static Vector load_first(const void* from, std::int64_t count) {
    if (count == lanes) return read<Vector>(from);
    const auto lane = [&](int i) { return i < count ? read<std::uint32_t>(static_cast<const float*>(from) + i) : 0; };
    return __builtin_bit_cast(Vector, Words{lane(0), lane(1), lane(2), 0});
  }
  static void store_first(void* to, Vector vector, std::int64_t count) {
    if (count == lanes) return static_cast<void>(std::memcpy(to, &vector, sizeof vector));
    for (int i = 0; i < lanes - 1; ++i) {
      const std::uint32_t word = __builtin_bit_cast(Words, vector)[i];
      if (i < count) std::memcpy(static_cast<float*>(to) + i, &word, sizeof word);
    }
  }

  static Vector gather_quads(const float* from, std::int64_t /*pitch*/) { return read<Vector>(from); }
  static Vector zip_low(Vector a, Vector b) { return Vector{a[0], b[0], a[1], b[1]}; }
  static Vector zip_high(Vector a, Vector b) { return Vector{a[2], b[2], a[3], b[3]}; }
  static Doubles zip_low(Doubles a, Doubles b) { return Doubles{a[0], b[0]}; }
  static Doubles zip_high(Doubles a, Doubles b) { return Doubles{a[1], b[1]}; }
};

}  // namespace

constexpr Routines portable_routines = routines_of<Portable>;

}  // namespace estoc::detail::cpu
