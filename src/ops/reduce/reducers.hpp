// What each reduction computes, for every back end. A reducer is a small value with:
//
//   Value                   what elements are widened to: float, double or a signed integer
//   Accumulator             trivially copyable
//   identity()
//   enter(value, index)     the accumulator of one term
//   operator()(a, b)        associative, but for rounding, and commutative
//   result(accumulator)     for `write_result`
//
// Three families cover the nine reductions, so that few kernels are compiled. The members of a family differ in fields
// that fold away where the reduction is a constant.
#pragma once

#include <cstdint>
#include <type_traits>

#include <estoc/detail/element.hpp>

#include "ops/reduce/problem.hpp"

namespace estoc::detail {

ESTOC_HOST_DEVICE constexpr bool finds_index(Reduction reduction) {
  return reduction == Reduction::argmin || reduction == Reduction::argmax;
}

ESTOC_HOST_DEVICE constexpr bool finds_extremum(Reduction reduction) {
  return reduction == Reduction::min || reduction == Reduction::max || reduction == Reduction::absmax;
}

/// Whether it only compares its terms, to pick one of them.
ESTOC_HOST_DEVICE constexpr bool picks_a_term(Reduction reduction) {
  return finds_extremum(reduction) || finds_index(reduction);
}

/// The `Value` for an element type, except that the mean of integers takes double: their sum might wrap.
template <class Element>
using ValueOf = std::conditional_t<std::is_integral_v<Element>, std::int64_t,
                                   std::conditional_t<std::is_same_v<Element, double>, double, float>>;

/// `ValueOf` at run time, with its exception: f32, f64 or s64.
ESTOC_HOST_DEVICE constexpr DType value_type(DType x, Reduction reduction) {
  if (is_integer(x)) return reduction == Reduction::mean ? DType::f64 : DType::s64;
  return x == DType::f64 ? DType::f64 : DType::f32;
}

/// Calls `visit` with a value of x's C++ type, which is one of those that are widened to `Value`.
template <class Value, class Visit>
ESTOC_HOST_DEVICE decltype(auto) visit_term_type(DType type, Visit&& visit) {
  if constexpr (std::is_same_v<Value, float>) {
    return visit_float_type(type, visit);
  } else if constexpr (std::is_same_v<Value, double>) {
    return is_floating(type) ? visit_float_type(type, visit) : visit_integer_type(type, visit);
  } else {
    return visit_integer_type(type, visit);
  }
}

/// sum, mean, sumsq and prod. Integers wrap.
template <class ValueType>
class Total {
 public:
  using Value = ValueType;
  using Accumulator = std::conditional_t<std::is_integral_v<Value>, std::uint64_t, Value>;

  ESTOC_HOST_DEVICE constexpr explicit Total(Reduction reduction)
      : squares_(reduction == Reduction::sumsq), multiplies_(reduction == Reduction::prod) {}

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Accumulator identity() const { return multiplies_ ? 1 : 0; }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Accumulator enter(Value value, std::int64_t /*index*/) const {
    const auto term = static_cast<Accumulator>(value);
    return squares_ ? term * term : term;
  }

  ESTOC_HOST_DEVICE constexpr Accumulator operator()(Accumulator a, Accumulator b) const {
    return multiplies_ ? a * b : a + b;
  }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Value result(Accumulator total) const { return static_cast<Value>(total); }

 private:
  bool squares_;
  bool multiplies_;
};

/// min, max and absmax. Each value becomes an integer key, and the largest key wins. The keys put NaN above everything
/// and tell the zeros apart, which comparing floats would not.
template <class ValueType>
class Extremum {
 public:
  using Value = ValueType;
  using Accumulator = std::conditional_t<sizeof(Value) == 4, std::int32_t, std::int64_t>;

  ESTOC_HOST_DEVICE constexpr explicit Extremum(Reduction reduction)
      : kept_bits_(reduction == Reduction::absmax ? highest : -1),
        reversal_(reduction == Reduction::min || reduction == Reduction::argmin ? -1 : 0) {}

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Accumulator identity() const { return ~highest; }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Accumulator enter(Value value, std::int64_t /*index*/) const {
    if constexpr (std::is_integral_v<Value>) {
      // The lowest integer has no negative, and saturates.
      return (kept_bits_ == highest && value < 0 ? -max(value, -highest) : value) ^ reversal_;
    } else {
      const Accumulator key = in_order(__builtin_bit_cast(Accumulator, value) & kept_bits_) ^ reversal_;
      return __builtin_isnan(value) ? highest : key;
    }
  }

  ESTOC_HOST_DEVICE constexpr Accumulator operator()(Accumulator a, Accumulator b) const { return max(a, b); }

  /// The highest key is the bits of a NaN, whichever way it is turned.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Value result(Accumulator key) const {
    return __builtin_bit_cast(Value, std::is_integral_v<Value> ? key ^ reversal_ : in_order(key ^ reversal_));
  }

 private:
  static constexpr Accumulator highest = sizeof(Value) == 4 ? INT32_MAX : INT64_MAX;

  /// From sign and magnitude to two's complement, or back.
  ESTOC_HOST_DEVICE static constexpr Accumulator in_order(Accumulator bits) {
    return bits ^ ((bits >> (8 * sizeof(Value) - 1)) & highest);
  }

  Accumulator kept_bits_;
  Accumulator reversal_;
};

/// argmin and argmax. Ties go to the lower index in whatever order terms arrive, and the two zeros tie.
template <class ValueType, class Index = std::int64_t>
class IndexOfExtremum {
 public:
  using Value = ValueType;

  struct Accumulator {
    typename Extremum<Value>::Accumulator key;
    Index index;
  };

  static constexpr Index no_index = sizeof(Index) == 4 ? INT32_MAX : INT64_MAX;

  /// Naming the two cases lets the compiler drop the instructions of `absmax`.
  ESTOC_HOST_DEVICE constexpr explicit IndexOfExtremum(Reduction reduction)
      : keys_(reduction == Reduction::argmin ? Reduction::min : Reduction::max) {}

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Accumulator identity() const { return {keys_.identity(), no_index}; }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Accumulator enter(Value value, std::int64_t index) const {
    return {keys_.enter(value + Value{0}, index), static_cast<Index>(index)};  // The sum turns -0 into +0.
  }

  ESTOC_HOST_DEVICE constexpr Accumulator operator()(const Accumulator& a, const Accumulator& b) const {
    const bool first_wins = a.key > b.key || (a.key == b.key && a.index < b.index);
    return {first_wins ? a.key : b.key, first_wins ? a.index : b.index};
  }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr std::int64_t result(const Accumulator& best) const { return best.index; }

 private:
  Extremum<Value> keys_;
};

/// Calls `visit` with the reducer of a reduction.
template <class Value, class Index = std::int64_t, class Visit>
decltype(auto) visit_reducer(Reduction reduction, Visit&& visit) {
  if (finds_index(reduction)) return visit(IndexOfExtremum<Value, Index>(reduction));
  if (finds_extremum(reduction)) return visit(Extremum<Value>(reduction));
  return visit(Total<Value>(reduction));
}

/// An element of out, given a reducer's result. `c` points to C's element, which is read only if the problem has a C.
template <class Out, class Value>
ESTOC_HOST_DEVICE Out finished(const ReduceProblem& problem, Value result, const Out* c) {
  if constexpr (std::is_integral_v<Out>) {
    // The magnitude of a type's lowest value does not fit the type.
    constexpr auto highest =
        static_cast<std::int64_t>(~std::uint64_t{0} >> (64 - bits_of<Out> + std::is_signed_v<Out>));
    return static_cast<Out>(problem.reduction == Reduction::absmax ? min(result, highest) : result);
  } else {
    using Real = std::conditional_t<std::is_same_v<Out, double>, double, Value>;
    Real value = result;
    if (problem.reduction == Reduction::mean) value /= static_cast<Real>(problem.reduced.count);
    value *= static_cast<Real>(problem.alpha);
    if (problem.c != nullptr) value += static_cast<Real>(problem.beta) * static_cast<Real>(*c);
    return static_cast<Out>(value);
  }
}

/// Calls `visit` with a value of out's C++ type, which is an integer just if a reducer's `Result` is.
template <class Result, class Visit>
ESTOC_HOST_DEVICE void visit_out_type(DType type, Visit&& visit) {
  if constexpr (std::is_integral_v<Result>) {
    visit_integer_type(type, visit);
  } else {
    switch (type) {
      case DType::f64: return visit(double{});
      case DType::f16: return visit(f16{});
      case DType::bf16: return visit(bf16{});
      default:
        if (type != DType::f32) refuse_type("reduce", type, "f64, f32, f16 or bf16");
        return visit(float{});
    }
  }
}

/// Finishes a reducer's result, and stores it.
template <class Out, class Result>
ESTOC_HOST_DEVICE void write_result_as(const ReduceProblem& problem, const OutputPlace& place, Result result) {
  static_cast<Out*>(problem.out)[place.out] = finished(problem, result, static_cast<const Out*>(problem.c) + place.c);
}

template <class Result>
ESTOC_HOST_DEVICE void write_result(const ReduceProblem& problem, const OutputPlace& place, Result result) {
  visit_out_type<Result>(problem.out_type, [&]<class Out>(Out) { write_result_as<Out>(problem, place, result); });
}

}  // namespace estoc::detail
