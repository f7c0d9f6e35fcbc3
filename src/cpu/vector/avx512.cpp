// AVX-512 F, BW, DQ and VL. A tile's sums take 24 of the 32 registers.

// GCC 12 warns about the undefined operands inside its own intrinsics.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "cpu/vector/table.hpp"

namespace estoc::detail::cpu {
namespace {

struct Avx512 {
  static constexpr int lanes = 16;
  static constexpr int registers = 32;
  static constexpr int tile_rows = 12;
  using Real = float;
  using Vector [[gnu::vector_size(64)]] = float;
  using Doubles [[gnu::vector_size(64)]] = double;
  using Halves [[gnu::vector_size(64)]] = std::uint16_t;
  using Integers [[gnu::vector_size(64)]] = std::int32_t;

  static Vector multiply_add(Vector a, Vector b, Vector sum) { return _mm512_fmadd_ps(a, b, sum); }
  static Doubles multiply_add(Doubles a, Doubles b, Doubles sum) { return _mm512_fmadd_pd(a, b, sum); }

  static Halves sign_extend_bytes(const void* from) {
    return __builtin_bit_cast(Halves, _mm512_cvtepi8_epi16(_mm256_loadu_si256(static_cast<const __m256i*>(from))));
  }

  static Vector from_s8(const void* from) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(static_cast<const __m128i*>(from))));
  }
  static Vector from_u8(const void* from) {
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(static_cast<const __m128i*>(from))));
  }

  static Chunk<Avx512> from_f16(Halves halves) {
    const auto bits = __builtin_bit_cast(__m512i, halves);
    return {_mm512_cvtph_ps(_mm512_castsi512_si256(bits)), _mm512_cvtph_ps(_mm512_extracti64x4_epi64(bits, 1))};
  }

  static Vector from_bf16(const void* from) {
    const __m512i words = _mm512_cvtepu16_epi32(_mm256_loadu_si256(static_cast<const __m256i*>(from)));
    return _mm512_castsi512_ps(_mm512_slli_epi32(words, 16));
  }

  static Vector look_up(const float* table, Integers indices) {
    return _mm512_permutexvar_ps(__builtin_bit_cast(__m512i, indices), _mm512_loadu_ps(table));
  }
  static Integers look_up_bytes(const void* table, Integers indices) {
    const __m512i tables = _mm512_broadcast_i32x4(read<__m128i>(table));
    return __builtin_bit_cast(Integers, _mm512_shuffle_epi8(tables, __builtin_bit_cast(__m512i, indices)));
  }

  static Halves multiply_bytes(Integers a, Integers b) {
    return __builtin_bit_cast(Halves,
                              _mm512_maddubs_epi16(__builtin_bit_cast(__m512i, a), __builtin_bit_cast(__m512i, b)));
  }
  static Integers add_pairs(Halves halves, std::int16_t factor) {
    return __builtin_bit_cast(Integers,
                              _mm512_madd_epi16(__builtin_bit_cast(__m512i, halves), _mm512_set1_epi16(factor)));
  }

  static __mmask16 first_lanes(std::int64_t count) { return static_cast<__mmask16>((1U << count) - 1); }
  static Vector load_first(const void* from, std::int64_t count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
  }
  static void store_first(void* to, Vector vector, std::int64_t count) {
    _mm512_mask_storeu_ps(to, first_lanes(count), vector);
  }

  static Vector gather_quads(const float* from, std::int64_t pitch) {
    const __m256 low = _mm256_loadu2_m128(from + pitch, from);
    const __m256 high = _mm256_loadu2_m128(from + 3 * pitch, from + 2 * pitch);
    return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
  }
  static Vector zip_low(Vector a, Vector b) { return _mm512_unpacklo_ps(a, b); }
  static Vector zip_high(Vector a, Vector b) { return _mm512_unpackhi_ps(a, b); }
  static Doubles zip_low(Doubles a, Doubles b) { return _mm512_unpacklo_pd(a, b); }
  static Doubles zip_high(Doubles a, Doubles b) { return _mm512_unpackhi_pd(a, b); }
};

}  // namespace

constexpr Routines avx512_routines = routines_of<Avx512>;

}  // namespace estoc::detail::cpu
