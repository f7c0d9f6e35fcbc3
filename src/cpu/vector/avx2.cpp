// AVX2 with FMA and F16C. A tile's 12 sums, 2 vectors of B and 1 of A leave one of the 16 registers free.
#include <immintrin.h>

#include "cpu/vector/table.hpp"

namespace estoc::detail::cpu {
namespace {

struct Avx2 {
  static constexpr int lanes = 8;
  static constexpr int registers = 16;
  static constexpr int tile_rows = 6;
  using Real = float;
  using Vector [[gnu::vector_size(32)]] = float;
  using Doubles [[gnu::vector_size(32)]] = double;
  using Halves [[gnu::vector_size(32)]] = std::uint16_t;
  using Integers [[gnu::vector_size(32)]] = std::int32_t;

  static Vector multiply_add(Vector a, Vector b, Vector sum) { return _mm256_fmadd_ps(a, b, sum); }
  static Doubles multiply_add(Doubles a, Doubles b, Doubles sum) { return _mm256_fmadd_pd(a, b, sum); }

  static Halves sign_extend_bytes(const void* from) {
    return __builtin_bit_cast(Halves, _mm256_cvtepi8_epi16(_mm_loadu_si128(static_cast<const __m128i*>(from))));
  }

  static Vector from_s8(const void* from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(from))));
  }
  static Vector from_u8(const void* from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(from))));
  }

  static Chunk<Avx2> from_f16(Halves halves) {
    const auto bits = __builtin_bit_cast(__m256i, halves);
    return {_mm256_cvtph_ps(_mm256_castsi256_si128(bits)), _mm256_cvtph_ps(_mm256_extracti128_si256(bits, 1))};
  }

  static Vector from_bf16(const void* from) {
    const __m256i words = _mm256_cvtepu16_epi32(_mm_loadu_si128(static_cast<const __m128i*>(from)));
    return _mm256_castsi256_ps(_mm256_slli_epi32(words, 16));
  }

  static Vector look_up(const float* table, Integers indices) {
    return _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), __builtin_bit_cast(__m256i, indices));
  }
  static Integers look_up_bytes(const void* table, Integers indices) {
    const __m256i tables = _mm256_broadcastsi128_si256(read<__m128i>(table));
    return __builtin_bit_cast(Integers, _mm256_shuffle_epi8(tables, __builtin_bit_cast(__m256i, indices)));
  }

  static Halves multiply_bytes(Integers a, Integers b) {
    return __builtin_bit_cast(Halves,
                              _mm256_maddubs_epi16(__builtin_bit_cast(__m256i, a), __builtin_bit_cast(__m256i, b)));
  }
  static Integers add_pairs(Halves halves, std::int16_t factor) {
    return __builtin_bit_cast(Integers,
                              _mm256_madd_epi16(__builtin_bit_cast(__m256i, halves), _mm256_set1_epi16(factor)));
  }

  static __m256i first_lanes(std::int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
  static Vector load_first(const void* from, std::int64_t count) {
    return _mm256_maskload_ps(static_cast<const float*>(from), first_lanes(count));
  }
  static void store_first(void* to, Vector vector, std::int64_t count) {
    // A masked store is slow on AMD's cores.
    if (count == lanes) return _mm256_storeu_ps(static_cast<float*>(to), vector);
    _mm256_maskstore_ps(static_cast<float*>(to), first_lanes(count), vector);
  }

  static Vector gather_quads(const float* from, std::int64_t pitch) { return _mm256_loadu2_m128(from + pitch, from); }
  static Vector zip_low(Vector a, Vector b) { return _mm256_unpacklo_ps(a, b); }
  static Vector zip_high(Vector a, Vector b) { return _mm256_unpackhi_ps(a, b); }
  static Doubles zip_low(Doubles a, Doubles b) { return _mm256_unpacklo_pd(a, b); }
  static Doubles zip_high(Doubles a, Doubles b) { return _mm256_unpackhi_pd(a, b); }
};

}  // namespace

constexpr Routines avx2_routines = routines_of<Avx2>;

}  // namespace estoc::detail::cpu
