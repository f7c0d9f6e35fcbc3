// How a thread of the vector kernel combines one run of its terms. An index takes 64 bits, but a term's position in a
// run takes 8, so argmin and argmax compare positions, and work out an index only when the run ends.
#pragma once

#include "ops/reduce/reducers.hpp"

namespace estoc::detail {

inline constexpr int positions_in_run = 256;

/// `IndexOfExtremum` for terms of at most 16 bits. Their keys leave room for the position, so that one comparison
/// settles both.
template <class ValueType>
class PackedPositionOfExtremum {
  using Unpacked = IndexOfExtremum<ValueType, int>;
  static constexpr int last = positions_in_run - 1;

 public:
  using Value = ValueType;
  using Accumulator = std::int32_t;

  ESTOC_DEVICE explicit PackedPositionOfExtremum(Reduction reduction) : unpacked_(reduction) {}

  /// No term has this key.
  [[nodiscard]] ESTOC_DEVICE Accumulator identity() const { return INT32_MIN; }

  /// An integer leaves its highest bits spare, and a float its lowest.
  [[nodiscard]] ESTOC_DEVICE Accumulator enter(Value value, int position) const {
    const std::int32_t key = unpacked_.enter(value, position).key;
    return (std::is_integral_v<Value> ? key * positions_in_run : key & ~last) | (position ^ last);
  }

  ESTOC_DEVICE Accumulator operator()(Accumulator a, Accumulator b) const { return estoc::max(a, b); }

  [[nodiscard]] ESTOC_DEVICE typename Unpacked::Accumulator unpack(Accumulator best) const {
    return {best & ~last, best == identity() ? Unpacked::no_index : (best & last) ^ last};
  }

 private:
  Unpacked unpacked_;
};

template <class Reducer, int TermBytes>
struct RunOf {
  using Type = Reducer;

  /// The accumulator of `Reducer` that stands for a run's. `index_at` gives the index of the term at a position.
  template <class IndexAt>
  ESTOC_DEVICE static auto ended(const Type& /*reducer*/, typename Type::Accumulator total, IndexAt /*index_at*/) {
    return total;
  }
};

template <class Value, int TermBytes>
struct RunOf<IndexOfExtremum<Value>, TermBytes> {
  using Type = std::conditional_t<TermBytes <= 2, PackedPositionOfExtremum<Value>, IndexOfExtremum<Value, int>>;

  template <class IndexAt>
  ESTOC_DEVICE static auto ended(const Type& reducer, typename Type::Accumulator total, IndexAt index_at) {
    const auto [key, position] = [&] {
      if constexpr (TermBytes <= 2) {
        return reducer.unpack(total);
      } else {
        return total;
      }
    }();
    const bool found = position != IndexOfExtremum<Value, int>::no_index;
    return typename IndexOfExtremum<Value>::Accumulator{key,
                                                        found ? index_at(position) : IndexOfExtremum<Value>::no_index};
  }
};

}  // namespace estoc::detail
