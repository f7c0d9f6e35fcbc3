// From the codes of a prepacked weight to the numbers that wgmma multiplies. Each class holds one group of a lane's two
// rows: the upper row's values in the low halves of its registers, and the lower row's in the high ones.
#pragma once

#include <type_traits>

#include <estoc/kernel/gemm/code_format.hpp>
#include <estoc/kernel/gemm/hopper/config.hpp>
#include <estoc/kernel/gemm/widen.hpp>

namespace estoc::detail {

/// From a staged line of scales or zero points, given the upper row's place in it.
template <class Element>
ESTOC_DEVICE std::uint32_t both_rows(const Element* line, int index) {
  return __byte_perm(line[index], line[index + 8], 0x5410);
}

/// The same for zero points of four bits.
ESTOC_DEVICE std::uint32_t both_paired_rows(const std::uint8_t* line, int index) {
  const std::uint8_t* const upper = line + (index >> 1);
  // Every other quad has odd rows. Unlike `index`, the lane is known not to change round the mainloop.
  return __byte_perm(upper[0], upper[4], 0x5410) >> (lane_index() & 4) & 0x000f000f;
}

/// 4-bit integers. Every other pair stays four bits up, where it counts 16 times as much, which spares its shift.
template <class T, bool PairedZeros>
class NibbleGroup : Pairs<T> {
  using Pairs<T>::multiply, Pairs<T>::power_of_two, Pairs<T>::twice;
  // Eight bits are linear in f16 above 1024, and in bf16 only from 0, where one counts 2^-133.
  static constexpr bool from_zero = std::is_same_v<T, bf16>;
  static constexpr std::uint32_t base = from_zero ? 0 : power_of_two(10);
  static constexpr int raised = from_zero ? 127 : 0;
  static constexpr std::uint32_t minus = twice(T::Format::sign_mask);

 public:
  static constexpr int shortfall = 0;

  NibbleGroup() = default;

  template <class Staged>
  ESTOC_DEVICE NibbleGroup(const Staged& staged, int index, const WeightGroups& groups)
      : flips_(groups.nibble_flips), scales_(both_rows(staged.scales, index)) {
    // Flipping their top bits makes signed codes unsigned, with a zero point of 8.
    const std::uint32_t zeros = PairedZeros        ? both_paired_rows(staged.zeros, index)
                                : groups.has_zeros ? both_rows(staged.zeros, index)
                                                   : flips_ & twice(0xf);
    if constexpr (from_zero) {
      addends_[0] = addends_[1] = multiply(zeros, power_of_two(raised) | minus);
      scales_ = multiply(scales_, power_of_two(133 - raised));
    } else {
      addends_[0] = zeros + (base | minus);
      addends_[1] = arch::multiply_add_pairs<T>(twice(T(15.0F).bits), power_of_two(10 - 4), addends_[0]);
    }
  }

  /// One pair of a word, which belongs to the upper (0) or the lower (1) row.
  [[nodiscard]] ESTOC_DEVICE std::uint32_t weights(std::uint32_t word, int pair, int row) const {
    return multiply(unscaled(word, pair, row), arch::repeat_half(scales_, row));
  }

  /// The same before it is multiplied by `scale`.
  [[nodiscard]] ESTOC_DEVICE std::uint32_t unscaled(std::uint32_t word, int pair, int row) const {
    const int up = 4 * (pair % 2);
    const std::uint32_t mask = twice(0xfU << up);
    const std::uint32_t codes = (word >> 8 * (pair / 2) & mask) ^ (base | (flips_ & mask));
    return arch::multiply_add_pairs<T>(codes, power_of_two(raised - up), arch::repeat_half(addends_[pair % 2], row));
  }

  [[nodiscard]] ESTOC_DEVICE float scale(int row) const {
    return static_cast<float>(T::from_bits(static_cast<std::uint16_t>(scales_ >> 16 * row)));
  }

 private:
  std::uint32_t flips_ = 0;
  std::uint32_t scales_ = 0;
  std::uint32_t addends_[2] = {};  // They take away the base and the zero point.
};

/// 8-bit integers.
template <class T>
class ByteGroup : Pairs<T> {
  using Codes = IntegerCodes<T, 8>;

 public:
  static constexpr int shortfall = 0;

  ByteGroup() = default;

  template <class Staged>
  ESTOC_DEVICE ByteGroup(const Staged& staged, int index, const WeightGroups& groups)
      : codes_(groups.is_signed),
        scales_(both_rows(staged.scales, index)),
        zeros_(groups.has_zeros ? Codes::biased_zeros(both_rows(staged.zeros, index)) : codes_.bias()) {}

  [[nodiscard]] ESTOC_DEVICE std::uint32_t weights(std::uint32_t word, int pair, int row) const {
    const std::uint32_t differences = Pairs<T>::subtract(codes_.biased(word, pair), arch::repeat_half(zeros_, row));
    return Pairs<T>::multiply(differences, arch::repeat_half(scales_, row));
  }

 private:
  Codes codes_{false};
  std::uint32_t scales_ = 0;
  std::uint32_t zeros_ = 0;
};

/// e2m1 or e4m3. The scales also make up for what their codes fall short by.
template <class T, CodeFormat Format>
class FloatGroup : Pairs<T> {
  using Pairs<T>::multiply, Pairs<T>::power_of_two, Pairs<T>::twice;
  using Codes = FloatCodes<T, std::conditional_t<Format == CodeFormat::e4m3, e4m3, e2m1>>;

 public:
  /// NVFP4's scales reach 448, which leaves them no room for all of that. So its weights come out 2 to this power too
  /// small.
  static constexpr int shortfall = Format == CodeFormat::nvfp4 ? 9 : 0;

  FloatGroup() = default;

  template <class Staged>
  ESTOC_DEVICE FloatGroup(const Staged& staged, int index, const WeightGroups& /*groups*/) {
    if constexpr (Format == CodeFormat::mxfp4) {
      scales_ = from_e8m0(both_rows(reinterpret_cast<const std::uint8_t*>(staged.scales), index));
    } else if constexpr (Format == CodeFormat::nvfp4) {
      scales_ = from_e4m3(both_rows(reinterpret_cast<const std::int8_t*>(staged.scales), index));
    } else {
      scales_ = multiply(both_rows(staged.scales, index), power_of_two(Codes::shortfall));
    }
  }

  [[nodiscard]] ESTOC_DEVICE std::uint32_t weights(std::uint32_t word, int pair, int row) const {
    return multiply(Codes::moved(word, pair), arch::repeat_half(scales_, row));
  }

 private:
  /// A scale that is too small for f16, beside its row's largest, becomes 0.
  ESTOC_DEVICE static std::uint32_t from_e8m0(std::uint32_t exponents) {
    constexpr int rebias = T::Format::bias + Codes::shortfall - e8m0::Format::bias;
    const auto field = [](std::uint32_t exponent) { return estoc::max(static_cast<int>(exponent) + rebias, 0); };
    const std::uint32_t fields =
        rebias >= 0 ? exponents + twice(rebias) : field(exponents & 0xff) | field(exponents >> 16) << 16;
    return fields << T::Format::mantissa_bits;
  }

  /// Each byte's sign has been extended, so one shift puts both it and the magnitude in place.
  ESTOC_DEVICE static std::uint32_t from_e4m3(std::uint32_t bytes) {
    constexpr int spare_digits = T::Format::mantissa_bits - e4m3::Format::mantissa_bits;
    const std::uint32_t moved =
        bytes << spare_digits & twice(T::Format::sign_mask | e4m3::Format::magnitude_mask << spare_digits);
    return multiply(multiply(moved, power_of_two(FloatCodes<T, e4m3>::shortfall)),
                    power_of_two(Codes::shortfall - shortfall));
  }

  std::uint32_t scales_ = 0;
};

template <class T, CodeFormat Format>
using GroupWidener =
    std::conditional_t<Format == CodeFormat::int4 || Format == CodeFormat::int4_fine ||
                           Format == CodeFormat::int4_paired,
                       NibbleGroup<T, Format == CodeFormat::int4_paired>,
                       std::conditional_t<Format == CodeFormat::int8, ByteGroup<T>, FloatGroup<T, Format>>>;

}  // namespace estoc::detail
