// Copies a reduction's patch of any type and strides into values that can be folded.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cpu/vector/chunk.hpp"
#include "ops/reduce/cpu/routines.hpp"
#include "ops/reduce/reducers.hpp"

namespace estoc::detail::cpu {

/// Asks for what will be read a patch's `lookahead` after these elements, so that memory is busy while they are folded.
template <class Element>
[[gnu::always_inline]] inline void fetch_ahead(const Element* from, std::int64_t count, std::int64_t lookahead) {
  if (lookahead == 0) return;
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(from) + lookahead * sizeof(Element);
  for (std::uintptr_t byte = 0; byte < count * sizeof(Element); byte += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(start + byte));
  }
}

template <class Unit, class Value, class Element>
void widen_adjacent(const Element* from, std::int64_t count, Value* __restrict to) {
  std::int64_t i = 0;
  if constexpr (!std::is_arithmetic_v<Element>) {
    using Floats = Chunk<Unit>;
    for (; i + Floats::size <= count; i += Floats::size) {
      (Floats::widen(from + i) * Floats::all(widening_factor<Unit, Element>)).store(to + i);
    }
  }
  for (; i < count; ++i) to[i] = static_cast<Value>(from[i]);  // NOLINT(bugprone-signed-char-misuse)
}

template <class Unit, class Value, class Element>
[[gnu::noinline, gnu::flatten]] Patch widen_elements(Patch patch, Value* __restrict to) {
  const auto* const from = static_cast<const Element*>(patch.data);
  std::int64_t& step = patch.along_terms ? patch.term_stride : patch.output_stride;
  std::int64_t& pitch = patch.along_terms ? patch.output_stride : patch.term_stride;
  const std::int64_t length = patch.along_terms ? patch.terms : patch.outputs;
  const std::int64_t size = patch.outputs * patch.terms;
  constexpr std::int64_t piece = 256;
  // Lines that follow one another are one long line.
  const std::int64_t run = pitch == length * step ? size : length;
  for (std::int64_t done = 0, start = 0; done < size; done += run, start += pitch) {
    for (std::int64_t first = 0; first < run; first += piece) {
      const std::int64_t end = min(first + piece, run);
      fetch_ahead(from + start + first * step, (end - first) * step, patch.lookahead);
      if (step == 1) {
        widen_adjacent<Unit>(from + start + first, end - first, to + done + first);
      } else {
#pragma GCC unroll 4
        for (std::int64_t i = first; i < end; ++i) {
          to[done + i] = static_cast<Value>(from[start + i * step]);  // NOLINT(bugprone-signed-char-misuse)
        }
      }
    }
  }
  patch.data = to;
  step = 1;
  pitch = length;
  return patch;
}

template <class Unit>
[[gnu::flatten]] Patch widen_patch(const Patch& patch, DType type, void* to) {
  const auto widen_from = [&]<class Element>(Element) {
    if constexpr (std::is_integral_v<Element>) {
      // A copy in the same type only closes the gaps, so the sign does not matter.
      using Bits = std::conditional_t<sizeof(Element) == 1, std::uint8_t, Element>;
      if (type == patch.type) return widen_elements<Unit, Bits, Bits>(patch, static_cast<Bits*>(to));
      if (type == DType::f64) return widen_elements<Unit, double, Element>(patch, static_cast<double*>(to));
    }
    return widen_elements<Unit, ValueOf<Element>, Element>(patch, static_cast<ValueOf<Element>*>(to));
  };
  Patch wide =
      is_integer(patch.type) ? visit_integer_type(patch.type, widen_from) : visit_float_type(patch.type, widen_from);
  wide.type = type;
  return wide;
}

}  // namespace estoc::detail::cpu
