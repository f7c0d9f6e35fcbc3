// Gathering rows of heads into a shared tile by cp.async, from any places and with any strides.
#pragma once

#include <estoc/tile/shared_tile.hpp>
#include <estoc/tile/warp.hpp>

#include "ops/attention/cuda/rows.hpp"

namespace estoc::detail {

/// The two codes in the low half of a word. Every FP8 number, and NaN, is exact in either 16-bit type.
template <class T, class Code>
ESTOC_DEVICE std::uint32_t widen_pair(std::uint32_t codes) {
  const auto pack = [&]<class From>(From, std::uint32_t pair) {
    const auto at_bit = [&](int bit) {
      return static_cast<float>(From::from_bits(static_cast<typename From::Storage>(pair >> bit)));
    };
    return std::is_same_v<From, T> ? pair : pack_pair<T>(at_bit(0), at_bit(bits_of<From>));
  };
#if __CUDA_ARCH__ >= 890
  if constexpr (std::is_same_v<Code, e4m3>) codes = arch::e4m3_pair_to_f16_pair(static_cast<std::uint16_t>(codes));
  return pack(std::conditional_t<std::is_same_v<Code, e4m3>, f16, Code>{}, codes);
#else
  return pack(Code{}, codes);
#endif
}

/// Eight neighbouring threads share a row, so each request is for a whole line of 128 bytes. Every thread of the CTA
/// takes part, in `passes` rows.
template <int Rows, int Threads>
struct RowGather {
  static constexpr int row_threads = 8;
  static constexpr int passes = Rows * row_threads / Threads;
  static_assert(passes * Threads == Rows * row_threads, "the CTA must cover the tile's rows in whole passes");

  ESTOC_DEVICE static int row(int pass) { return static_cast<int>(threadIdx.x / row_threads) + pass * (Rows / passes); }

  /// `source(pass)` is the address of that pass's row, or null for zeros. Columns that the array lacks are zeros too.
  /// FP8 codes are left for `widen`.
  template <class Tile, class Source>
  ESTOC_DEVICE static void start(Tile& tile, const HeadRows& array, Source source) {
    const int row_bytes = array.columns * array.element_bytes;
    const bool is_fp8 = array.element_bytes == 1;
    ESTOC_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      const std::byte* const from = source(pass);
      const int valid = from == nullptr ? 0 : row_bytes;
      if (!array.aligned) {
        ESTOC_NO_UNROLL
        for (int chunk = own_chunk(); chunk < Tile::row_bytes / (is_fp8 ? 32 : 16); chunk += row_threads) {
          copy_bytes(&chunk_of(tile, pass, is_fp8 ? place_of_codes(chunk) : chunk), array, from, 16 * chunk, valid);
        }
        continue;
      }
      const std::byte* const readable = from == nullptr ? array.data : from;
      const auto copy = [&](int chunk, int place) {
        const int bytes = min(max(valid - 16 * chunk, 0), 16);
        arch::copy_async<16>(&chunk_of(tile, pass, place), readable + (bytes == 0 ? 0 : 16 * chunk), bytes);
      };
      if (is_fp8) {
        for_each_own_chunk<Tile::row_bytes / 32>([&](int chunk) { copy(chunk, place_of_codes(chunk)); });
      } else {
        for_each_own_chunk<Tile::row_bytes / 16>([&](int chunk) { copy(chunk, chunk); });
      }
    }
  }

  /// Once this thread's copies have landed, widens any FP8 codes among them in place. Each chunk of codes lies in one
  /// of the two chunks that it becomes, so no thread waits for another.
  template <class Tile>
  ESTOC_DEVICE static void widen(Tile& tile, DType type) {
    if (type == DType::e4m3) widen_from<e4m3>(tile);
    if (type == DType::e5m2) widen_from<e5m2>(tile);
  }

 private:
  ESTOC_DEVICE static int own_chunk() { return static_cast<int>(threadIdx.x % row_threads); }

  /// The two halves of a row's threads take opposite ones, so that they touch different banks.
  ESTOC_DEVICE static int place_of_codes(int chunk) { return 2 * chunk + own_chunk() / 4; }

  template <class Tile>
  ESTOC_DEVICE static uint4& chunk_of(Tile& tile, int pass, int chunk) {
    return reinterpret_cast<uint4&>(tile(row(pass), 8 * chunk));
  }

  template <int Chunks, class Visit>
  ESTOC_DEVICE static void for_each_own_chunk(Visit visit) {
    ESTOC_UNROLL
    for (int first = 0; first < Chunks; first += row_threads) {
      if (first + row_threads <= Chunks || first + own_chunk() < Chunks) visit(first + own_chunk());
    }
  }

  ESTOC_DEVICE static void copy_bytes(void* to, const HeadRows& array, const std::byte* from, int first, int valid) {
    const int low_bit = array.element_bytes - 1;
    ESTOC_NO_UNROLL
    for (int i = first; i < first + 16; ++i) {
      static_cast<std::byte*>(to)[i - first] =
          i < valid ? from[(i >> low_bit) * array.column_bytes + (i & low_bit)] : std::byte{};
    }
  }

  template <class Code, class Tile>
  ESTOC_DEVICE static void widen_from(Tile& tile) {
    const auto widen_eight = [](std::uint32_t low, std::uint32_t high) {
      using T = typename Tile::Element;
      return uint4{widen_pair<T, Code>(low), widen_pair<T, Code>(low >> 16), widen_pair<T, Code>(high),
                   widen_pair<T, Code>(high >> 16)};
    };
    ESTOC_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      for_each_own_chunk<Tile::row_bytes / 32>([&](int chunk) {
        const int place = place_of_codes(chunk);
        const uint4 codes = chunk_of(tile, pass, place);
        const bool odd = place % 2 == 1;
        chunk_of(tile, pass, place) = widen_eight(odd ? codes.z : codes.x, odd ? codes.w : codes.y);
        chunk_of(tile, pass, place ^ 1) = widen_eight(odd ? codes.x : codes.z, odd ? codes.y : codes.w);
      });
    }
  }
};

}  // namespace estoc::detail
