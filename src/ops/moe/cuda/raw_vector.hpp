#pragma once

#include <estoc/numeric/floats.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc::detail {

/// Eight aligned elements of f32, f16 or bf16, which stay packed in their registers until each is used. As an array of
/// 16-bit elements they would take a register each, as soon as they were loaded.
template <class T>
struct RawVector {
  static constexpr int count = 8;

  ESTOC_DEVICE void load(const T* first) {
    ESTOC_UNROLL
    for (int i = 0; i < count / per_word; i += 4) {
      const uint4 four = reinterpret_cast<const uint4*>(first)[i / 4];
      words[i] = four.x;
      words[i + 1] = four.y;
      words[i + 2] = four.z;
      words[i + 3] = four.w;
    }
  }

  ESTOC_DEVICE float operator[](int i) const {
    if constexpr (per_word == 1) {
      return __uint_as_float(words[i]);
    } else if constexpr (std::is_same_v<T, bf16>) {
      return __uint_as_float(i % 2 == 0 ? words[i / 2] << 16 : words[i / 2] & 0xffff0000);
    } else {
      return static_cast<float>(T::from_bits(static_cast<std::uint16_t>(words[i / 2] >> i % 2 * 16)));
    }
  }

  static constexpr int per_word = 4 / sizeof(T);
  std::uint32_t words[count / per_word];
};

}  // namespace estoc::detail
