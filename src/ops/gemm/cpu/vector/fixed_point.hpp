// One row of A by 4-bit integers. Making a float of each code takes longer than reading it, so A is made integer
// instead.
//
// The elements of A that meet one lane of a cache line of codes become multiples of one power of two, with three signed
// bytes for digits. Those multiply the codes as bytes, exactly. A 16-bit float nearly always fits, and what is left of
// the few that are too small, or not finite, is multiplied apart. So nothing of A is rounded away.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ops/gemm/cpu/vector/code_rows.hpp"
#include "ops/gemm/cpu/vector/multiply.hpp"

namespace estoc::detail::cpu {

template <class Unit>
concept multiplies_bytes = requires {
  &Unit::multiply_bytes;
};

template <class Unit>
class FixedPointRow {
 public:
  using Vector = typename Unit::Vector;
  using Integers = typename Unit::Integers;
  using Layout = CodeLayout<Unit>;
  /// How many rows of codes share each load of digits.
  static constexpr int together = 4;

  /// From an interleaved row, with magnitudes below 2^`precision`. False if so much is left over that floats are
  /// faster.
  bool convert(const float* a, const Layout& layout, int precision) {
    for (std::int64_t line = 0; line < layout.steps / steps; ++line, a += codes_per_line) {
      const auto finite_bits = [&](int field) {
        const auto bits = read<Integers>(a + field * Unit::lanes);
        return (bits & infinity) == infinity ? 0 : bits;
      };
      // A unit is never subnormal.
      Integers exponents = Integers{} + (precision << 23);
      for (int field = 0; field < 8 * steps; ++field) {
        const Integers own = finite_bits(field) & infinity;
        exponents = own > exponents ? own : exponents;
      }
      const Integers unit_bits = exponents - ((precision - 1) << 23);
      const auto per_unit = __builtin_bit_cast(Vector, (254 << 23) - unit_bits);
      Digits& to = lines_[line] = Digits{};
      to.unit = __builtin_bit_cast(Vector, unit_bits);
      for (int field = 0; field < 8 * steps; ++field) {
        const auto whole = __builtin_convertvector(__builtin_bit_cast(Vector, finite_bits(field)) * per_unit, Integers);
        to.sum += whole;
        // Adding 128 to each of the lower digits and then flipping its top bit makes it signed.
        const Integers bytes = (whole + 0x8080) ^ 0x8080;
        for (int digit = 0; digit < 3; ++digit) {
          to.digits[field / 8][field % 2][digit] |= (bytes >> 8 * digit & 0xff) << field % 8 / 2 * 8;
        }
        const Vector rest = read<Vector>(a + field * Unit::lanes) - __builtin_convertvector(whole, Vector) * to.unit;
        if (!keep(rest, (line * steps + field / 8) * Unit::lanes, field % 8, layout)) return false;
      }
    }
    return true;
  }

  /// `ahead` is fetched at the pace at which the codes are read.
  [[gnu::noinline, gnu::flatten]] std::array<float, together> times(const std::array<CodeRow<Unit>, together>& rows,
                                                                    const Layout& layout, Lookahead ahead) const {
    std::array<Vector, together> totals{};
    std::array<const std::byte*, together> from;
    for (int i = 0; i < together; ++i) from[i] = rows[i].bytes;
    for (std::int64_t line = 0, at = 0; line < layout.steps / steps; ++line, at += cache_line_bytes) {
      if (line == layout.bytes / cache_line_bytes) [[unlikely]] {
        for (int i = 0; i < together; ++i) from[i] = rows[i].last_line.data();
        at = 0;
      }
      const Digits& x = lines_[line];
      const std::int32_t block = layout.block_of_word[line * steps * Unit::lanes];
#pragma GCC unroll 4
      for (int i = 0; i < together; ++i) {
        if (i % 2 == 0) fetch_some<Unit>(ahead);
        const auto zero = __builtin_convertvector(rows[i].zeros[block] - Vector{}, Integers);
        const auto dots = __builtin_convertvector(x.times(from[i] + at, layout.signs) - zero * x.sum, Vector);
        totals[i] = Unit::multiply_add(dots * x.unit, rows[i].scales[block] - Vector{}, totals[i]);
      }
    }
    std::array<float, together> sums;
#pragma GCC unroll 4
    for (int i = 0; i < together; ++i) sums[i] = sum_of_lanes<Unit>(totals[i]);
    for (std::int64_t index = 0; index < leftover_count_; ++index) {
      const auto [value, byte, shift, block] = leftovers_[index];
#pragma GCC unroll 4
      for (int i = 0; i < together; ++i) {
        const int code = (std::to_integer<int>(rows[i].bytes[byte]) ^ layout.signs) >> shift & 15;
        sums[i] += value * (static_cast<float>(code) - rows[i].zeros[block]) * rows[i].scales[block];
      }
    }
    return sums;
  }

 private:
  static constexpr int steps = Layout::steps_per_line;
  static constexpr std::int32_t infinity = 0xff << 23;
  /// With more than one element in this many left over, floats are faster.
  static constexpr std::int64_t elements_per_leftover = 64;

  /// The part of A that meets one cache line of codes.
  struct Digits {
    Integers times(const std::byte* codes, std::int32_t signs) const {
      // Eight products of a code and a digit fit in 16 bits.
      std::array<typename Unit::Halves, 3> pairs{};
#pragma GCC unroll 4
      for (int half = 0; half < 2 * steps; ++half) {
        const Integers words = read<Integers>(codes + half / 2 * Layout::step_bytes) ^ signs;
#pragma GCC unroll 3
        for (int digit = 0; digit < 3; ++digit) {
          pairs[digit] += Unit::multiply_bytes(words >> half % 2 * 4 & 0x0f0f0f0f, digits[half / 2][half % 2][digit]);
        }
      }
      return Unit::add_pairs(pairs[0], 1) + Unit::add_pairs(pairs[1], 256) + (Unit::add_pairs(pairs[2], 256) << 8);
    }

    Integers digits[steps][2][3];  // For each step, for the low and the high code of each byte.
    Integers sum;                  // Of each lane's elements, for the zero point.
    Vector unit;
  };

  struct Leftover {
    float value;
    std::int32_t byte;
    std::int32_t shift;
    std::int32_t block;
  };

  /// Lists the lanes that are not zero, for one field of the words from `first_word` on.
  bool keep(Vector rest, std::int64_t first_word, int field, const Layout& layout) {
    if (sum_of_lanes<Unit>(rest == 0 ? Vector{} : Vector{} + 1) == 0) return true;
    for (int lane = 0; lane < Unit::lanes; ++lane) {
      if (rest[lane] == 0) continue;
      if (leftover_count_ == layout.depth / elements_per_leftover) return false;
      const auto word = static_cast<std::int32_t>(first_word + lane);
      leftovers_[leftover_count_++] = {rest[lane], 4 * word + field / 2, field % 2 * 4, layout.block_of_word[word]};
    }
    return true;
  }

  std::array<Digits, most_code_depth / codes_per_line> lines_;
  std::array<Leftover, most_code_depth / elements_per_leftover> leftovers_;
  std::int64_t leftover_count_ = 0;
};

/// For an interleaved row of A, and B given as its transpose. False, with nothing added, if either does not suit.
template <class Unit>
[[gnu::noinline, gnu::flatten]] bool add_in_fixed_point(const float* a, const ScaledMatrix& b,
                                                        const CodeLayout<Unit>& layout, const Region& region,
                                                        float* sums) {
  using Row = FixedPointRow<Unit>;
  if (layout.bits != 4 || !is_integer(b.values.type)) return false;
  if (!b.columns.uniform_over(codes_per_line, region.left + region.columns)) return false;
  // A lane's 16 products must fit in 32 bits. A code lies within 23 of a 4-bit zero point, but of an 8-bit one only
  // within 255 or, if it is signed, 263.
  const int precision = !b.zeros.present() || is_sub_byte(b.zeros.type) ? 22 : layout.signs == 0 ? 19 : 18;
  Row x;
  if (!x.convert(a, layout, precision)) return false;
  const std::int64_t pitch = b.values.row_stride / 2;
  std::array<CodeRow<Unit>, Row::together> rows;
  for (std::int64_t first = 0; first < region.rows; first += Row::together) {
    // Past the region's end the last row repeats.
    for (int i = 0; i < Row::together; ++i) {
      rows[i].read(b, layout, region.batch, region.top + min(first + i, region.rows - 1), region.left);
    }
    const Lookahead ahead{rows[0].bytes + 2 * Row::together * pitch, Row::together, layout.bytes, pitch};
    // A row that is not aligned ends in one more cache line.
    for (int i = 0; i < Row::together; ++i) __builtin_prefetch(ahead.run + i * pitch + layout.bytes - 1, 0, 2);
    const auto dots = x.times(rows, layout, ahead);
    for (int i = 0; i < Row::together; ++i) sums[first + i] += dots[i];
  }
  return true;
}

}  // namespace estoc::detail::cpu
