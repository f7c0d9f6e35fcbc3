// The visitor that stores a matrix.
#pragma once

#include <estoc/kernel/epilogue/visitor.hpp>
#include <estoc/tile/staged_store.hpp>

namespace estoc::detail {

using ChunkSlice = StagedStore<VisitedChunk::columns, 1>::Slice;

/// A warp's staging for D, as a ring of single chunks that the 16-bit outputs take in turn. TMA then sends the earlier
/// chunks while the functor works on the next, where a whole slice of each output would wait for the one before it.
template <class Staging>
class ChunkRing {
  static constexpr unsigned slices = sizeof(Staging) / sizeof(ChunkSlice);
  using Store = StagedStore<VisitedChunk::columns, slices>;
  static_assert(sizeof(Store) == sizeof(Staging) && alignof(Store) <= alignof(Staging));

 public:
  ESTOC_DEVICE explicit ChunkRing(Staging& staging) : store_(reinterpret_cast<Store&>(staging)) {}

  /// Comes before a tile's first chunk, since the previous tile may have ended anywhere in the ring.
  ESTOC_DEVICE void drain() { store_.finish(); }

  /// An output that TMA cannot write goes straight from the registers.
  ESTOC_DEVICE void store(const ExtraParams& output, Place place, const VisitedChunk& chunk) {
    if (!output.by_tma) return FragmentIo(output.io).store(chunk, place);
    output.io.matrix.type == DType::f16 ? stage<f16>(output.map, place, chunk) : stage<bf16>(output.map, place, chunk);
  }

 private:
  template <class T>
  ESTOC_DEVICE void stage(const arch::TensorMap& map, Place place, const VisitedChunk& chunk) {
    constexpr int parts = VisitedChunk::columns / PackedChunk::columns;
    const auto first = static_cast<int>(stored_++ % slices) * parts;
    ESTOC_UNROLL
    for (int part = 0; part < parts; ++part) {
      store_.store_chunk(map, place.moved_by(part * PackedChunk::columns).corner, first + part,
                         pack_chunk<T>(chunk.chunk<PackedChunk::columns>(part)));
    }
  }

  Store& store_;
  unsigned stored_ = 0;
};

class MatrixWriter : public Visitor {
 public:
  ESTOC_DEVICE static void prefetch(const ExtraParams& extra, Place /*tile*/, int /*columns*/) {
    if (extra.by_tma && arch::elect_one()) arch::prefetch_tensor_map(extra.map);
  }
  ESTOC_DEVICE void begin_chunk(const ExtraParams& /*extra*/) { chunk_.clear(); }
  [[nodiscard]] ESTOC_DEVICE float& argument(int i) { return chunk_.values[i]; }

  template <class Ring>
  ESTOC_DEVICE void end_chunk(const ExtraParams& extra, Place chunk, Ring& ring) const {
    ring.store(extra, chunk, chunk_);
  }

 private:
  VisitedChunk chunk_;
};

}  // namespace estoc::detail
