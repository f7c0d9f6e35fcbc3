// The compiler's own 16-byte vectors, which become SSE2, NEON or whatever the target has.
#include "cpu/vector/table.hpp"

namespace estoc::detail::cpu {
namespace {

struct Portable {
  static constexpr int lanes = 4;
  static constexpr int tile_rows = 6;
  using Vector [[gnu::vector_size(16)]] = float;
  using Halves [[gnu::vector_size(16)]] = std::uint16_t;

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
    std::array<float, 8> values{};
    for (int i = 0; i < 8; ++i) values[i] = decode<F16>(halves[i]);
    return Chunk<Portable>::load(values.data());
  }

  static Vector from_bf16(const void* from) {
    using Four [[gnu::vector_size(8)]] = std::uint16_t;
    using Words [[gnu::vector_size(16)]] = std::uint32_t;
    return __builtin_bit_cast(Vector, __builtin_convertvector(read<Four>(from), Words) << 16);
  }

  static Vector gather_quads(const float* from, std::int64_t /*pitch*/) { return read<Vector>(from); }
  static Vector zip_low(Vector a, Vector b) { return Vector{a[0], b[0], a[1], b[1]}; }
  static Vector zip_high(Vector a, Vector b) { return Vector{a[2], b[2], a[3], b[3]}; }
};

}  // namespace

constexpr Routines portable_routines = routines_of<Portable>;

}  // namespace estoc::detail::cpu
