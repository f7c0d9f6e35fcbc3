// The micro-kernel.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/vector/chunk.hpp"
#include "ops/gemm/cpu/routines.hpp"

namespace estoc::detail::cpu {

template <class Unit>
void fetch_some(Lookahead& ahead) {
  if (ahead.runs == 0) return;
  __builtin_prefetch(ahead.run + ahead.offset, 0, 2);
  __builtin_prefetch(ahead.run + ahead.offset + cache_line_bytes, 0, 2);
  ahead.offset += 2 * cache_line_bytes;
  if (ahead.offset < ahead.run_bytes) return;
  ahead.offset = 0;
  ahead.run += ahead.pitch_bytes;
  --ahead.runs;
}

/// One tile, whose sums stay in registers. Each is a chain of multiply-adds in the order of K, wherever it lies.
template <class Unit, int Rows>
void multiply_tile(const Strip<RealOf<Unit>>& strip, std::int64_t panel, Lookahead& ahead) {
  using Real = RealOf<Unit>;
  using Floats = Chunk<Unit>;
  const Real* const earlier = strip.earlier == nullptr ? nullptr : strip.earlier + panel * Rows * Floats::size;
  if (earlier != nullptr) {
    for (int i = 0; i < Rows * Floats::size; i += cache_line_bytes / sizeof(Real)) __builtin_prefetch(earlier + i);
  }

  std::array<Floats, Rows> sums;
#pragma GCC unroll 16
  for (int row = 0; row < Rows; ++row) sums[row] = Floats::all(0);
  const Real* a = strip.a;
  const Real* b = strip.b.data + panel * strip.b.panel_pitch;
  const auto step = [&] {
    const Floats b_row = Floats::load(b);
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) sums[row].add_product(Floats::all(a[row * a_pitch]), b_row);
    a += 1;
    b += Floats::size;
  };
  const Real* const end = a + strip.depth;
  while (ahead.runs > 0 && end - a >= 4) {
    fetch_some<Unit>(ahead);
    for (int i = 0; i < 4; ++i) step();
  }
#pragma GCC unroll 4
  while (a != end) step();

  Real* const to = strip.sums.data + panel * strip.sums.panel_pitch;
  const std::int64_t pitch = strip.sums.row_pitch;
#pragma GCC unroll 16
  for (int row = 0; row < Rows; ++row) {
    (earlier == nullptr ? sums[row] : sums[row] + Floats::load(earlier + row * Floats::size)).store(to + row * pitch);
  }
}

template <class Unit, int Rows = Unit::tile_rows>
[[gnu::noinline, gnu::flatten]] void multiply(const Strip<RealOf<Unit>>& strip, Lookahead& lookahead) {
  if constexpr (Rows > 1) {
    if (strip.rows < Rows) return multiply<Unit, Rows - 1>(strip, lookahead);
  }
  Lookahead ahead = lookahead;
  for (std::int64_t panel = 0; panel < strip.panels; ++panel) multiply_tile<Unit, Rows>(strip, panel, ahead);
  lookahead = ahead;
}

}  // namespace estoc::detail::cpu
