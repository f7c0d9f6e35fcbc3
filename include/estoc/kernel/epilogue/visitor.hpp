// A visitor serves one parameter of an author's functor, for one warp's 16 rows of one tile, a chunk at a time.
#pragma once

#include <estoc/kernel/common/fragment_io.hpp>
#include <estoc/kernel/epilogue/params.hpp>

namespace estoc::detail {

/// The columns that a warp's functor calls cover in one turn of their loop.
using VisitedChunk = Accumulator<warp_threads>;

/// The steps, in their order. A visitor hides those in which it has something to do, and adds `argument(i)`, which is
/// what the functor gets beside value `i` of the chunk. The whole warp takes each step, and each `Place` has an
/// element.
struct Visitor {
  /// Before the mainloop, for a tile of so many columns.
  ESTOC_DEVICE void prefetch(const ExtraParams& /*extra*/, Place /*tile*/, int /*columns*/) {}
  ESTOC_DEVICE void begin_tile(const ExtraParams& /*extra*/, Place /*tile*/) {}
  /// Only issues loads. It may come as soon as the chunk before has begun.
  ESTOC_DEVICE void fetch_chunk(const ExtraParams& /*extra*/, Place /*chunk*/) {}
  ESTOC_DEVICE void begin_chunk(const ExtraParams& /*extra*/) {}
  template <class Ring>
  ESTOC_DEVICE void end_chunk(const ExtraParams& /*extra*/, Place /*chunk*/, Ring& /*ring*/) {}
  ESTOC_DEVICE void end_tile(const ExtraParams& /*extra*/, Place /*tile*/, int /*columns*/) {}
};

}  // namespace estoc::detail
