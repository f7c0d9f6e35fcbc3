// The visitors that reduce. Each warp leaves partial results in the workspace, at places that depend only on where its
// elements lie. So no warp waits for another, and it does not matter which CTA ends up with a tile that is cut along K.
#pragma once

#include <estoc/kernel/common/lane_reduction.hpp>
#include <estoc/kernel/epilogue/reduction_terms.hpp>
#include <estoc/kernel/epilogue/visitor.hpp>

namespace estoc::detail {

/// What the reductions share: the terms of a chunk, and the place of a partial result.
template <class Reducer>
class TermVisitor : public Visitor {
 public:
  ESTOC_DEVICE void begin_chunk(const ExtraParams& /*extra*/) {
    ESTOC_UNROLL
    for (TermOf<Reducer>& term : terms_) term = {};
  }
  [[nodiscard]] ESTOC_DEVICE TermOf<Reducer>& argument(int i) { return terms_[i]; }

 protected:
  using State = StateOf<Reducer>;
  using Item = typename Folding<Reducer>::Item;
  static constexpr int lane_columns = VisitedChunk::count / 2;
  static constexpr int row_lanes = VisitedChunk::columns / lane_columns;  // The neighbours that share a row.

  /// Gives this lane's upper and lower row.
  ESTOC_DEVICE void make_items(Item (&items)[2][lane_columns], Place chunk) const {
    const auto for_each_item = [&](auto visit) {
      ESTOC_UNROLL
      for (int i = 0; i < VisitedChunk::count; ++i) {
        visit(items[i / lane_columns][i % lane_columns], VisitedChunk::value_at(i / lane_columns, i % lane_columns));
      }
    };
    for_each_item([&](Item& item, int i) { item = Folding<Reducer>::item(terms_[i]); });
    if (chunk.holds(VisitedChunk::rows - 1, VisitedChunk::columns - 1)) return;
    for_each_item([&](Item& item, int i) {
      const bool exists = chunk.holds(VisitedChunk::row(lane_index(), i), VisitedChunk::column(lane_index(), i));
      if (!exists) item = Folding<Reducer>::neutral();
    });
  }

  ESTOC_DEVICE static State* partials_of(const ExtraParams& extra, Place place, std::int64_t part, int lines) {
    return static_cast<State*>(extra.partials) + (place.corner.batch * extra.parts + part) * lines;
  }

 private:
  TermOf<Reducer> terms_[VisitedChunk::count];
};

/// Reduces along the rows, with no shuffle until the tile ends. With `All`, it then joins the warp's rows too.
template <class Reducer, bool All>
class RowReduction : public TermVisitor<Reducer> {
  using Base = TermVisitor<Reducer>;

 public:
  ESTOC_DEVICE void begin_tile(const ExtraParams& /*extra*/, Place /*tile*/) {
    rows_[0] = rows_[1] = Reducer::identity();
  }

  template <class Ring>
  ESTOC_DEVICE void end_chunk(const ExtraParams& /*extra*/, Place chunk, Ring& /*ring*/) {
    typename Base::Item items[2][Base::lane_columns];
    Base::make_items(items, chunk);
    ESTOC_UNROLL
    for (int half = 0; half < 2; ++half)
      rows_[half] = Reducer::combine(rows_[half], Folding<Reducer>::fold(items[half]));
  }

  ESTOC_DEVICE void end_tile(const ExtraParams& extra, Place tile, int columns) {
    const int across = tile.corner.column / columns;
    if constexpr (All) {
      typename Base::State total[] = {Reducer::combine(rows_[0], rows_[1])};
      combine_lanes_in_warp(total, Combine<Reducer>(), {1, warp_threads});
      const std::int64_t down = tile.corner.row / VisitedChunk::rows;
      const std::int64_t part = down * ceil_div(tile.column_end, columns) + across;
      if (lane_index() == 0) *Base::partials_of(extra, tile, part, 1) = total[0];
    } else {
      combine_lanes_in_warp(rows_, Combine<Reducer>(), {1, Base::row_lanes});
      ESTOC_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int row = VisitedChunk::row(lane_index(), VisitedChunk::value_at(half, 0));
        if (lane_index() % Base::row_lanes != 0 || !tile.holds(row, 0)) continue;
        Base::partials_of(extra, tile, across, tile.row_end)[tile.corner.row + row] = rows_[half];
      }
    }
  }

 private:
  typename Base::State rows_[2];
};

/// Reduces down the columns, which end with their chunk.
template <class Reducer>
class ColumnReduction : public TermVisitor<Reducer> {
  using Base = TermVisitor<Reducer>;
  using State = typename Base::State;

 public:
  template <class Ring>
  ESTOC_DEVICE void end_chunk(const ExtraParams& extra, Place chunk, Ring& /*ring*/) const {
    typename Base::Item items[2][Base::lane_columns];
    Base::make_items(items, chunk);
    State columns[Base::lane_columns];
    ESTOC_UNROLL
    for (int nth = 0; nth < Base::lane_columns; ++nth) {
      const typename Base::Item both[] = {items[0][nth], items[1][nth]};
      columns[nth] = Folding<Reducer>::fold(both);
    }
    halve<Base::lane_columns / 2>(columns);

    const int column = VisitedChunk::column(lane_index(), VisitedChunk::value_at(0, lane_index() / Base::row_lanes));
    if (!chunk.holds(0, column)) return;
    const int down = chunk.corner.row / VisitedChunk::rows;
    Base::partials_of(extra, chunk, down, chunk.column_end)[chunk.corner.column + column] = columns[0];
  }

 private:
  /// Eight lanes hold the same eight columns. In each round a lane keeps half of its columns and sends the others to
  /// its partner, so seven shuffles, and not 24, leave each of the eight with the total of one.
  template <int Kept>
  ESTOC_DEVICE static void halve(State (&columns)[Base::lane_columns]) {
    constexpr int distance = Kept * Base::row_lanes;
    const bool keeps_later = (lane_index() & distance) != 0;
    ESTOC_UNROLL
    for (int nth = 0; nth < Kept; ++nth) {
      const State earlier = columns[nth];
      const State later = columns[Kept + nth];
      const State received =
          shuffle_words(keeps_later ? earlier : later, [](auto word) { return __shfl_xor_sync(~0U, word, distance); });
      columns[nth] = Reducer::combine(keeps_later ? later : earlier, received);
    }
    if constexpr (Kept > 1) halve<Kept / 2>(columns);
  }
};

}  // namespace estoc::detail
