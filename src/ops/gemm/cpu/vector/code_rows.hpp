// Reads integer or e2m1 codes that are contiguous along K, for the dot products of a few rows of A.
//
// A step is one vector of 32-bit words. The first code of every word is taken, then the second, and so on, which needs
// no shuffle: A is put in that order instead. A word's codes lie in one block, so each lane has one scale.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "cpu/vector/coded_lines.hpp"
#include "ops/gemm/cpu/routines.hpp"

namespace estoc::detail::cpu {

/// What all the rows of a region of B's transpose share. They are read in whole cache lines' worth of steps.
template <class Unit>
struct CodeLayout {
  static constexpr std::int64_t step_bytes = sizeof(typename Unit::Vector);
  static constexpr std::int64_t steps_per_line = cache_line_bytes / step_bytes;

  CodeLayout(const ScaledMatrix& b, const Region& region)
      : depth(region.columns),
        bits(size_in_bits(b.values.type)),
        per_word(32 / bits),
        bytes(ceil_div(depth * bits, 8)),
        steps(ceil_div(bytes, cache_line_bytes) * steps_per_line),
        signs(b.values.type == DType::s4   ? ~0x77777777
              : b.values.type == DType::s8 ? ~0x7f7f7f7f
                                           : 0),
        first_block(b.columns.block_of(region.left)),
        blocks(b.columns.block_of(region.left + depth - 1) + 1 - first_block),
        one_block_a_step(b.columns.uniform_over(per_word * Unit::lanes, region.left + depth)) {
    std::int64_t block_end = (first_block + 1) * b.columns.block - b.columns.origin - region.left;
    for (std::int32_t word = 0, block = 0; word < steps * Unit::lanes; ++word) {
      if (word * per_word >= block_end && block + 1 < blocks) {
        ++block;
        block_end += b.columns.block;
      }
      block_of_word[word] = block;
    }
  }

  /// Pads a row of A with zeros to whole steps, and puts each step in the order of the codes.
  void interleave(float* row) const {
    const std::int64_t length = per_word * Unit::lanes;
    std::memset(row + depth, 0, (steps * length - depth) * sizeof(float));
    for (float* step = row; step < row + steps * length; step += length) {
      std::array<float, 8 * Unit::lanes> given;
      std::memcpy(given.data(), step, length * sizeof(float));
      for (std::int64_t field = 0; field < per_word; ++field) {
        for (int lane = 0; lane < Unit::lanes; ++lane)
          step[field * Unit::lanes + lane] = given[lane * per_word + field];
      }
    }
  }

  std::int64_t depth;
  int bits;
  std::int64_t per_word;
  std::int64_t bytes;
  std::int64_t steps;
  std::int32_t signs;  // Flipping these bits of a word makes its codes unsigned.
  std::int64_t first_block;
  std::int64_t blocks;
  bool one_block_a_step;
  /// Counted from `first_block`. The padding is in the last.
  alignas(cache_line_bytes) std::array<std::int32_t, most_code_depth / 4> block_of_word;
};

/// One row of B's transpose.
template <class Unit>
struct CodeRow {
  [[gnu::noinline, gnu::flatten]] void read(const ScaledMatrix& b, const CodeLayout<Unit>& layout, std::int64_t batch,
                                            std::int64_t row, std::int64_t left) {
    bytes = static_cast<const std::byte*>(b.values.data) + b.values.offset(batch, row, left) * layout.bits / 8;
    if (const std::int64_t rest = layout.bytes % cache_line_bytes; rest > 0) {
      last_line = {};
      std::memcpy(last_line.data(), bytes + layout.bytes - rest, rest);
    }
    const Line blocks{batch, b.rows.block == 1 ? row : b.rows.block_of(row), layout.first_block, layout.blocks};
    widen_and_fetch_ahead(b.scales, blocks, scales.data());
    const bool has_zeros = b.zeros.present();
    if (has_zeros) widen_and_fetch_ahead(b.zeros, blocks, zeros.data());
    if (has_zeros && layout.signs == 0) return;
    using Floats = Chunk<Unit>;
    const Floats flipped = Floats::all(layout.signs == 0 ? 0 : static_cast<float>(1 << (layout.bits - 1)));
    for (std::int64_t i = 0; i < blocks.columns; i += Floats::size) {
      (has_zeros ? Floats::load(&zeros[i]) + flipped : flipped).store(&zeros[i]);
    }
  }

  /// If K takes several regions, the rows' blocks are too far apart for the hardware's prefetcher.
  static void widen_and_fetch_ahead(const Matrix& matrix, const Line& blocks, float* to) {
    widen_numbers<Unit>(matrix, blocks, to);
    const std::int64_t later = matrix.offset(blocks.batch, blocks.row + 8, blocks.left);
    __builtin_prefetch(static_cast<const std::byte*>(matrix.data) + later * size_in_bits(matrix.type) / 8);
  }

  const std::byte* bytes;
  /// A padded copy, if the row ends inside one.
  alignas(cache_line_bytes) std::array<std::byte, cache_line_bytes> last_line;
  // For each block, of which there is one more if the first is partial. A vector may be read from any block on.
  alignas(cache_line_bytes) std::array<float, most_code_blocks + Chunk<Unit>::size> scales;
  alignas(cache_line_bytes) std::array<float, most_code_blocks + Chunk<Unit>::size> zeros;  // Of the unsigned codes.
};

}  // namespace estoc::detail::cpu
