// A reduction that has passed its checks, with its axes in the order in which memory is best read.
#pragma once

#include <cstdint>
#include <type_traits>

#include <estoc/reduction.hpp>

#include "core/problem.hpp"

namespace estoc::detail {

/// Where an output's terms start in x, and where it lies in out and in C. All offsets count elements.
struct OutputPlace {
  std::int64_t x = 0;
  std::int64_t out = 0;
  std::int64_t c = 0;

  ESTOC_HOST_DEVICE constexpr void advance(const OutputPlace& stride, std::int64_t steps) {
    x += stride.x * steps;
    out += stride.out * steps;
    c += stride.c * steps;
  }

  friend bool operator==(const OutputPlace&, const OutputPlace&) = default;
};

/// Where a term lies among those of its output, and the index that argmin or argmax would give for it.
struct TermPlace {
  std::int64_t x = 0;
  std::int64_t index = 0;  // Always 0 in other reductions, so that more of their axes merge.

  ESTOC_HOST_DEVICE constexpr void advance(const TermPlace& stride, std::int64_t steps) {
    x += stride.x * steps;
    index += stride.index * steps;
  }

  friend bool operator==(const TermPlace&, const TermPlace&) = default;
};

/// Axes by rising stride in x, which is never negative; those that broadcast x come last. None has extent 1, and no two
/// neighbours could be one. The entries past `rank` have extent 1 and strides of 0, so any entry may be read.
template <class Place>
struct AxisList {
  static constexpr int max_rank = 8;

  struct Axis {
    std::int64_t extent = 1;
    Place stride;
  };

  Axis axes[max_rank];
  int rank = 0;
  std::int64_t count = 1;  // The product of the extents.
  Place origin;            // Of the first element: not 0 where an axis was turned round.

  ESTOC_HOST_DEVICE constexpr const Axis& operator[](int axis) const { return axes[axis]; }

  /// The place of element `number` of the axes from `first` on, with `first` the fastest.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Place place_of(std::int64_t number, int first = 0) const {
    Place place = origin;
    int axis = first;
    ESTOC_NO_UNROLL
    for (; axis + 1 < rank; ++axis) {
      const std::int64_t rest = number / axes[axis].extent;
      place.advance(axes[axis].stride, number - rest * axes[axis].extent);
      number = rest;
    }
    place.advance(axes[axis].stride, number);
    return place;
  }
};

/// Term `t` of output `o` is `x[kept.place_of(o).x + reduced.place_of(t).x]`. The origins' `x` are 0, so `x` is the
/// lowest address that is read. With no terms, `reduced` is one axis of extent 0, and `x` is null.
struct ReduceProblem {
  Device device;
  Reduction reduction = Reduction::sum;
  DType x_type = DType::f32;
  DType out_type = DType::f32;  // C's too.
  const void* x = nullptr;
  void* out = nullptr;
  const void* c = nullptr;  // Null when beta is 0.
  AxisList<OutputPlace> kept;
  AxisList<TermPlace> reduced;
  double alpha = 1;
  double beta = 0;
  CallLimits limits;

  void write_key(PlanKey& key) const {
    key.add(reduction, x_type, out_type, x, c != nullptr, kept.rank, reduced.rank);
    for (int axis = 0; axis < kept.rank; ++axis) key.add(kept[axis].extent, kept[axis].stride.x, kept[axis].stride.out);
    for (int axis = 0; axis < reduced.rank; ++axis) key.add(reduced[axis].extent, reduced[axis].stride.x);
  }

  static constexpr TuningField tuning_fields[] = {
      {"reduction", TuningField::Kind::word, "sum mean prod min max absmax sumsq argmin argmax"},
      {"x", TuningField::Kind::matrix},
      threads_field};
  static constexpr Operation operation{"reduce", "a reduction", "OUTPUTSxTERMS", tuning_fields};

  /// It spells x as a matrix with a row of terms for each output, by the least stride along each.
  [[nodiscard]] std::optional<TuningLine> tuning_line() const {
    const Matrix terms{.type = x_type, .row_stride = kept[0].stride.x, .column_stride = reduced[0].stride.x};
    return TuningLine{{kept.count, reduced.count},
                      {{"reduction", name_of(reduction)}, {"x", matrix_text({terms}, kept.count, reduced.count)}}};
  }

  [[nodiscard]] ESTOC_HOST_DEVICE bool empty() const { return kept.count == 0; }

  [[nodiscard]] double bytes() const {
    return static_cast<double>(kept.count) * (static_cast<double>(reduced.count) * size_of(x_type) + size_of(out_type));
  }
};

static_assert(std::is_trivially_copyable_v<ReduceProblem>);

}  // namespace estoc::detail
