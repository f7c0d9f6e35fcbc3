// An author's functor with its extras: what the Hopper kernel gets, and the loop in which a warp runs it.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include <estoc/kernel/epilogue/readers.hpp>
#include <estoc/kernel/epilogue/reductions.hpp>
#include <estoc/kernel/epilogue/signature.hpp>
#include <estoc/kernel/epilogue/writer.hpp>

namespace estoc::detail {

template <class Extra>
ESTOC_DEVICE auto visitor_of() {
  if constexpr (Extra::role == ExtraRole::scalar || Extra::role == ExtraRole::per_row) {
    return RowReader();
  } else if constexpr (Extra::role == ExtraRole::per_column) {
    return ColumnReader();
  } else if constexpr (Extra::role == ExtraRole::input) {
    return MatrixReader();
  } else if constexpr (Extra::role == ExtraRole::output) {
    return MatrixWriter();
  } else if constexpr (Extra::role == ExtraRole::reduce_per_column) {
    return ColumnReduction<typename Extra::Reducer>();
  } else {
    return RowReduction<typename Extra::Reducer, Extra::role == ExtraRole::reduce_all>();
  }
}

/// The index tells apart the visitors of one type, as the bases of one class.
template <std::size_t Index, class Extra>
struct VisitorSlot {
  decltype(visitor_of<Extra>()) held;
};

/// What becomes of the functor's results.
enum class ResultPath : std::uint8_t {
  dropped,       // There is no D.
  accumulators,  // With no extras they go back, and leave as `gemm`'s do.
  ring           // They leave at once, as an output that is the last of the `extras`.
};

template <class Fused, class Output, bool LoadsEarly, class Indices, class... Extras>
class FusedWarp;

/// The `Functor` of a kernel's `Spec`.
template <class AuthorsFunctor, bool HasD, class... Extras>
struct FusedFunctor {
  static constexpr ResultPath result_path = !HasD                   ? ResultPath::dropped
                                            : sizeof...(Extras) > 0 ? ResultPath::ring
                                                                    : ResultPath::accumulators;
  template <class Output, bool LoadsEarly>
  using Warp = FusedWarp<FusedFunctor, Output, LoadsEarly, std::index_sequence_for<Extras...>, Extras...>;

  AuthorsFunctor functor;
  ExtraParams extras[sizeof...(Extras) + 1];
};

/// One warp's work on one tile. With `LoadsEarly`, the first chunk's inputs are fetched before the mainloop.
template <class Fused, class Output, bool LoadsEarly, std::size_t... Index, class... Extras>
class FusedWarp<Fused, Output, LoadsEarly, std::index_sequence<Index...>, Extras...> : VisitorSlot<Index, Extras>... {
  using All = typename Output::All;
  using Call =
      Signature<decltype(Fused::functor), std::index_sequence<Index...>, decltype(visitor_of<Extras>().argument(0))...>;
  static constexpr ResultPath result_path = Fused::result_path;
  static constexpr int tile_columns = All::count * All::width;
  /// A chunk's loads are issued before the functor runs on the one before. Registers hold that for only one matrix.
  static constexpr bool looks_ahead = (0 + ... + (Extras::role == ExtraRole::input)) <= 1;

  static constexpr bool returns_enough = result_path == ResultPath::dropped || Call::gives_float;
  static_assert(Call::matches,
                "custom_gemm's functor must be const, and take a float, one parameter for each extra "
                "(float to read, a reference to set) and optionally an ElementIndex");
  static_assert(!Call::matches || Call::sets_outputs,
                "custom_gemm's functor must take each output and each term by a reference that is not const");
  static_assert(!Call::truncates_an_input(),
                "custom_gemm's functor must take each extra that it reads as a float, which an integer would truncate");
  static_assert(!Call::matches || returns_enough, "custom_gemm's functor must return d's element, as a float");

 public:
  ESTOC_DEVICE void before_mainloop(const Fused& fused, Place tile) {
    if (!tile.holds(0, 0)) return;
    for_each_visitor(fused, [&](auto& visitor, const auto& extra) { visitor.prefetch(extra, tile, tile_columns); });
    if constexpr (result_path == ResultPath::ring) MatrixWriter::prefetch(d_of(fused), tile, tile_columns);
    if constexpr (LoadsEarly) begin_tile(fused, tile);
  }

  /// Returns whether the accumulators then hold a D that is still to be stored.
  template <class Accs>
  ESTOC_DEVICE bool apply(const Fused& fused, const Output& output, Accs& acc) {
    const Place tile = output.place;
    if (!tile.holds(0, 0)) return false;
    if constexpr (!LoadsEarly) begin_tile(fused, tile);
    ChunkRing ring(output.staging);
    if constexpr ((result_path == ResultPath::ring) || (... || (Extras::role == ExtraRole::output))) ring.drain();

    const int columns = estoc::min(tile.column_end - tile.corner.column, tile_columns);
    const auto visit = [&](int index, VisitedChunk& chunk) {
      const Place place = tile.moved_by(index * All::width);
      if constexpr (!looks_ahead) fetch_chunk(fused, place);
      for_each_visitor(fused, [&](auto& visitor, const auto& extra) { visitor.begin_chunk(extra); });
      if (looks_ahead && (index + 1) * All::width < columns) fetch_chunk(fused, place.moved_by(All::width));
      if constexpr (Call::matches && returns_enough) call_functor(fused, chunk, place);
      if constexpr (result_path == ResultPath::ring) ring.store(d_of(fused), place, chunk);
      for_each_visitor(fused, [&](auto& visitor, const auto& extra) { visitor.end_chunk(extra, place, ring); });
    };
    if constexpr (result_path == ResultPath::accumulators) {
      All::change_each(acc, visit, columns);
    } else {
      All::for_each(acc, visit, columns);
    }
    for_each_visitor(fused, [&](auto& visitor, const auto& extra) { visitor.end_tile(extra, tile, tile_columns); });
    return result_path == ResultPath::accumulators;
  }

 private:
  ESTOC_DEVICE static const ExtraParams& d_of(const Fused& fused) { return fused.extras[sizeof...(Extras)]; }

  template <class Step>
  ESTOC_DEVICE void for_each_visitor([[maybe_unused]] const Fused& fused, [[maybe_unused]] Step step) {
    (step(VisitorSlot<Index, Extras>::held, fused.extras[Index]), ...);
  }

  ESTOC_DEVICE void begin_tile(const Fused& fused, Place tile) {
    for_each_visitor(fused, [&](auto& visitor, const auto& extra) { visitor.begin_tile(extra, tile); });
    if constexpr (looks_ahead) fetch_chunk(fused, tile);
  }

  ESTOC_DEVICE void fetch_chunk(const Fused& fused, Place place) {
    for_each_visitor(fused, [&](auto& visitor, const auto& extra) { visitor.fetch_chunk(extra, place); });
  }

  /// A functor that knows its element may use it as an address, so it is never called past an edge. Any other runs with
  /// no branch between the elements, which lets the compiler interleave them.
  ESTOC_DEVICE void call_functor(const Fused& fused, VisitedChunk& chunk, [[maybe_unused]] Place place) {
    ESTOC_UNROLL
    for (int i = 0; i < VisitedChunk::count; ++i) {
      if constexpr (Call::takes_index) {
        const int row = VisitedChunk::row(lane_index(), i);
        const int column = VisitedChunk::column(lane_index(), i);
        if (!place.holds(row, column)) continue;
        call(fused, chunk, i, ElementIndex{place.corner.batch, place.corner.row + row, place.corner.column + column});
      } else {
        call(fused, chunk, i);
      }
    }
  }

  template <class... Last>
  ESTOC_DEVICE void call(const Fused& fused, VisitedChunk& chunk, int i, const Last&... last) {
    float& value = chunk.values[i];
    if constexpr (result_path == ResultPath::dropped) {
      static_cast<void>(fused.functor(value, VisitorSlot<Index, Extras>::held.argument(i)..., last...));
    } else {
      value = fused.functor(value, VisitorSlot<Index, Extras>::held.argument(i)..., last...);
    }
  }
};

}  // namespace estoc::detail
