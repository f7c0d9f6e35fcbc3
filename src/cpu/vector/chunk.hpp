// Two vectors: the width of a tile, and the step of every loop here.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <estoc/numeric/floats.hpp>

namespace estoc::detail::cpu {

/// From any address.
template <class T>
[[gnu::always_inline]] inline T read(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class Unit>
using RealOf = typename Unit::Real;

template <class Unit>
inline constexpr bool in_f64 = std::is_same_v<RealOf<Unit>, double>;

/// From 1 to all of a vector's lanes. The others are zeros, and their memory is not touched.
template <class Unit>
typename Unit::Vector load_first(const RealOf<Unit>* from, std::int64_t lanes) {
  return __builtin_bit_cast(typename Unit::Vector, Unit::load_first(from, in_f64<Unit> ? 2 * lanes : lanes));
}

template <class Unit>
void store_first(RealOf<Unit>* to, typename Unit::Vector vector, std::int64_t lanes) {
  using Floats = decltype(Unit::load_first(to, lanes));
  Unit::store_first(to, __builtin_bit_cast(Floats, vector), in_f64<Unit> ? 2 * lanes : lanes);
}

template <class Unit>
RealOf<Unit> sum_of_lanes(typename Unit::Vector vector) {
  using Run [[gnu::vector_size(16)]] = RealOf<Unit>;
  std::array<RealOf<Unit>, Unit::lanes> lanes;
  std::memcpy(lanes.data(), &vector, sizeof vector);
  Run total = read<Run>(lanes.data());
  constexpr int step = 16 / sizeof(RealOf<Unit>);
  for (int lane = step; lane < Unit::lanes; lane += step) total += read<Run>(&lanes[lane]);
  if constexpr (in_f64<Unit>) {
    return total[0] + total[1];
  } else {
    return (total[0] + total[2]) + (total[1] + total[3]);
  }
}

/// What `Chunk::widen` leaves for its caller to multiply by, along with the scale.
template <class Unit, class T>
inline constexpr float widening_factor = std::is_same_v<T, e4m3> && !in_f64<Unit> ? 256 : 1;

template <class Unit>
struct Chunk {
  using Real = RealOf<Unit>;
  using Vector = typename Unit::Vector;
  static constexpr std::int64_t size = 2 * Unit::lanes;

  Vector low;
  Vector high;

  static Chunk load(const Real* from) { return {read<Vector>(from), read<Vector>(from + Unit::lanes)}; }

  static Chunk all(Real value) {
    const Vector repeated = value - Vector{};
    return {repeated, repeated};
  }

  template <class T>
  static Chunk widen(const T* from) {
    using Halves = typename Unit::Halves;
    if constexpr (std::is_same_v<T, Real>) {
      return load(from);
    } else if constexpr (in_f64<Unit> || std::is_same_v<T, double>) {
      std::array<Real, size> values;
      for (int i = 0; i < size; ++i) values[i] = static_cast<Real>(from[i]);
      return load(values.data());
    } else if constexpr (std::is_same_v<T, std::int8_t>) {
      return {Unit::from_s8(from), Unit::from_s8(from + Unit::lanes)};
    } else if constexpr (std::is_same_v<T, std::uint8_t>) {
      return {Unit::from_u8(from), Unit::from_u8(from + Unit::lanes)};
    } else if constexpr (std::is_same_v<T, bf16>) {
      return {Unit::from_bf16(from), Unit::from_bf16(from + Unit::lanes)};
    } else if constexpr (std::is_same_v<T, f16>) {
      return Unit::from_f16(read<Halves>(from));
    } else if constexpr (std::is_same_v<T, e5m2>) {
      return Unit::from_f16(Unit::sign_extend_bytes(from) << 8);
    } else {
      // Shifted by 7, a code is an f16 of 1/256 its value, but for a copy of the sign in the exponent's top bit.
      // That bit must be clear, except in a NaN, which is the one code where adding 1 carries into it.
      const Halves shifted = Unit::sign_extend_bytes(from) << 7;
      return Unit::from_f16(shifted ^ ((shifted + 0x80) & 0x4000));
    }
  }

  /// `count` elements, then zeros. It reads nothing else.
  template <class T>
  [[gnu::noinline, gnu::flatten]] static Chunk gather(const T* from, std::int64_t stride, std::int64_t count) {
    std::array<T, size> elements{};
    for (std::int64_t i = 0; i < count; ++i) elements[i] = from[i * stride];
    return widen(elements.data());
  }

  void store(Real* to) const {
    std::memcpy(to, &low, sizeof low);
    std::memcpy(to + Unit::lanes, &high, sizeof high);
  }

  void add_product(const Chunk& a, const Chunk& b) {
    low = Unit::multiply_add(a.low, b.low, low);
    high = Unit::multiply_add(a.high, b.high, high);
  }

  friend Chunk operator+(const Chunk& a, const Chunk& b) { return {a.low + b.low, a.high + b.high}; }
  friend Chunk operator-(const Chunk& a, const Chunk& b) { return {a.low - b.low, a.high - b.high}; }
  friend Chunk operator*(const Chunk& a, const Chunk& b) { return {a.low * b.low, a.high * b.high}; }
};

}  // namespace estoc::detail::cpu
