#include "reduce/reduce_case.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

namespace estoc::test {
namespace {

using enum Reduction;

/// The first NaN, or else the first of the largest.
template <class Less>
std::size_t best_of(const std::vector<Number>& terms, Less less) {
  const auto nan = std::ranges::find_if(terms, [](Number term) { return std::isnan(term); });
  return (nan != terms.end() ? nan : std::max_element(terms.begin(), terms.end(), less)) - terms.begin();
}

bool below(Number a, Number b) { return a < b || (a == b && std::signbit(a) && !std::signbit(b)); }

template <class Real, class Convert>
Real total_of(const std::vector<Number>& terms, Reduction reduction, Convert convert) {
  Real total = reduction == prod ? 1 : 0;
  for (const Number number : terms) {
    const Real term = convert(number);
    total = reduction == prod ? total * term : total + (reduction == sumsq ? term * term : term);
  }
  return total;
}

Number unit_roundoff(DType type) { return is_integer(type) || type == DType::f64 ? 0x1p-53L : 0x1p-24L; }

std::string listed(const Dims& values) {
  std::string text;
  for (const std::int64_t value : values) text += (text.empty() ? "" : ",") + std::to_string(value);
  return "(" + text + ")";
}

std::string described(const View& view) {
  return std::string(name_of(view.dtype())) + listed(view.shape()) + ":" + listed(view.strides()) + "+" +
         std::to_string(reinterpret_cast<std::uintptr_t>(view.data()) % 64);
}

}  // namespace

bool ReduceSpec::reduces(int axis) const {
  return !axes || std::ranges::count(*axes, axis) + std::ranges::count(*axes, axis - shape.size()) > 0;
}

Dims ReduceSpec::out_shape() const {
  Dims kept;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (keeps_axes || !reduces(axis)) kept.push_back(reduces(axis) ? 1 : shape[axis]);
  }
  return kept;
}

std::int64_t ReduceSpec::terms() const {
  std::int64_t count = 1;
  for (int axis = 0; axis < shape.size(); ++axis) count *= reduces(axis) ? shape[axis] : 1;
  return count;
}

std::vector<std::string> reduce_kernels() {
  std::vector<std::string> names;
  for (const KernelInfo& kernel : kernels()) {
    if (kernel.operation == "reduce" && kernel.device == device().kind) names.push_back(kernel.name);
  }
  return names;
}

ReduceCase::ReduceCase(const ReduceSpec& spec, const std::function<Number(std::size_t)>& value)
    : x(spec.type, spec.shape, spec.x_placement),
      out(spec.out_type.value_or(reduced_type(spec.type, spec.reduction)), spec.out_shape(), spec.out_placement),
      spec_(spec),
      c_(out.view().dtype(), spec.out_shape(), spec.c_placement) {
  for (std::size_t element = 0; element < x.size(); ++element) x.set(element, value(element));
  x.upload();
  // C stays poison where it must not be read.
  if (spec.beta != 0.0) {
    for (std::size_t element = 0; element < c_.size(); ++element) c_.set(element, element * 7 % 23 - 11.0L);
  }
  c_.upload();

  Dims kept = spec.shape;
  Dims gone = spec.shape;
  for (int axis = 0; axis < spec.shape.size(); ++axis) (spec.reduces(axis) ? kept : gone)[axis] = 1;
  const Dims numbering = View(x.view().data(), spec.type, spec.shape).strides();
  const std::vector<std::int64_t> steps = offsets_of(gone, numbering);
  std::vector<Number> terms(steps.size());
  for (const std::int64_t start : offsets_of(kept, numbering)) {
    std::ranges::transform(steps, terms.begin(), [&](std::int64_t step) { return x.get(start + step); });
    expected_.push_back(finished(reduced(terms), c_.get(expected_.size())));
  }
}

ReduceCase::Expected ReduceCase::reduced(const std::vector<Number>& terms) const {
  switch (spec_.reduction) {
    case argmin: return {static_cast<Number>(best_of(terms, std::greater{}))};
    case argmax: return {static_cast<Number>(best_of(terms, std::less{}))};
    case min: return {terms[best_of(terms, [](Number a, Number b) { return below(b, a); })]};
    case max: return {terms[best_of(terms, below)]};
    case absmax: return {std::abs(terms[best_of(terms, [](Number a, Number b) { return std::abs(a) < std::abs(b); })])};
    default: break;
  }
  if (is_integer(out.view().dtype())) {
    const auto wrapped = [](Number term) { return static_cast<std::uint64_t>(static_cast<std::int64_t>(term)); };
    return {static_cast<Number>(static_cast<std::int64_t>(total_of<std::uint64_t>(terms, spec_.reduction, wrapped)))};
  }
  const auto total = total_of<Number>(terms, spec_.reduction, std::identity{});
  const auto size = total_of<Number>(terms, spec_.reduction, [](Number term) { return std::abs(term); });
  // Small whole numbers give the same total in any order. Otherwise each term may cost two roundings.
  const bool exact = size < 0x1p24L && std::ranges::all_of(terms, [](Number term) { return term == std::rint(term); });
  const auto count = static_cast<Number>(terms.size());
  const Number tolerance = exact ? 0 : 2 * count * unit_roundoff(spec_.type) * size;
  return spec_.reduction == mean ? Expected{total / count, tolerance / count} : Expected{total, tolerance};
}

ReduceCase::Expected ReduceCase::finished(Expected result, Number addend) const {
  const DType type = out.view().dtype();
  if (is_integer(type)) {
    const Number highest = std::ldexp(1.0L, 8 * size_of(type) - (type == DType::u8 ? 0 : 1)) - 1;
    return {spec_.reduction == absmax ? std::min(result.value, highest) : result.value};
  }
  const bool adds = spec_.c != Addend::none && spec_.beta != 0.0;
  if (spec_.alpha == 1 && !adds && spec_.reduction != mean) return result;
  const Number scaled = spec_.alpha * result.value;
  const Number added = adds ? spec_.beta.value_or(1) * addend : 0;
  const Number rounding =
      6 * unit_roundoff(type == DType::f64 ? type : spec_.type) * (std::abs(scaled) + std::abs(added));
  return {adds ? scaled + added : scaled, std::abs(spec_.alpha) * result.tolerance + rounding};
}

void ReduceCase::call(ReduceOptions more) const {
  more.axes = spec_.axes;
  more.alpha = spec_.alpha;
  more.beta = spec_.beta;
  if (spec_.c != Addend::none) more.c = (spec_.c == Addend::in_place ? out : c_).view();
  reduce(x.view(), spec_.reduction, out.view(), more);
}

void ReduceCase::reset() {
  out.poison();
  if (spec_.c == Addend::in_place && spec_.beta != 0.0) {
    for (std::size_t element = 0; element < out.size(); ++element) out.set(element, c_.get(element));
  }
  out.upload();
}

bool ReduceCase::is_right(std::size_t element) const {
  const auto [value, tolerance] = expected_[element];
  const Number actual = out.get(element);
  const DType type = out.view().dtype();
  if (std::isnan(value)) return std::isnan(actual) && !out.is_poison(element);
  if (std::isinf(value)) return actual == value;
  const bool chooses_a_zero = (spec_.reduction == min || spec_.reduction == max || spec_.reduction == absmax) &&
                              value == 0 && spec_.c == Addend::none;
  if (chooses_a_zero && std::signbit(actual) != std::signbit(value)) return false;
  return rounded_to(type, value - tolerance) <= actual && actual <= rounded_to(type, value + tolerance);
}

testing::AssertionResult ReduceCase::check() {
  out.download();
  std::ostringstream faults;
  faults.precision(19);
  std::int64_t wrong = 0;
  for (std::size_t element = 0; element < out.size(); ++element) {
    if (is_right(element) || ++wrong > 4) continue;
    faults << "\n  element " << element << " is " << out.get(element) << (out.is_poison(element) ? " (poison)" : "")
           << ", not " << expected_[element].value << " within " << expected_[element].tolerance;
  }
  if (!out.guards_intact()) faults << "\n  memory outside out was written";
  if (faults.view().empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << name_of(spec_.reduction) << " of " << described(x.view()) << " over "
                                     << (spec_.axes ? listed(*spec_.axes) : "all axes") << " into "
                                     << described(out.view()) << ", alpha " << spec_.alpha
                                     << (spec_.c == Addend::none ? "" : ", with C") << ": " << wrong << " of "
                                     << out.size() << " elements are wrong" << faults.str();
}

testing::AssertionResult ReduceCase::run(const ReduceOptions& more) {
  reset();
  try {
    call(more);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::unsupported || more.kernel.empty() || more.kernel.starts_with("reference_")) throw;
    return testing::AssertionSuccess();
  }
  return check() << "\n  kernel \"" << more.kernel << '"';
}

testing::AssertionResult ReduceCase::run_everywhere() {
  testing::AssertionResult result = run();
  for (const std::string& kernel : reduce_kernels()) {
    if (result) result = run({.kernel = kernel});
  }
  return result;
}

}  // namespace estoc::test
