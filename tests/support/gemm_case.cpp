#include "support/gemm_case.hpp"

#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "support/random.hpp"

namespace estoc::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Dims shape_of(std::int64_t batches, std::int64_t rows, std::int64_t columns) {
  return batches == 1 ? Dims{rows, columns} : Dims{batches, rows, columns};
}

std::optional<Array> scales_for(const FactorSpec& spec, const Array& values, Device where) {
  if (!spec.scaling) return std::nullopt;
  const auto count = [&](std::size_t axis, std::int64_t extent) {
    return extent == 0 ? 0 : (extent - 1 + spec.scaling->origin.at(axis)) / spec.scaling->block.at(axis) + 1;
  };
  const std::int64_t batches = spec.scaling->shared ? 1 : values.batches();
  return Array(DType::f32, shape_of(batches, count(0, values.rows()), count(1, values.columns())),
               spec.scaling->storage, where);
}

Scaled scaled_view(const FactorSpec& spec, const Factor& factor, View (Array::*view)() const) {
  const Scaling scaling = spec.scaling.value_or(Scaling{});
  return {(factor.values.*view)(), ((factor.scales ? *factor.scales : factor.values).*view)(), scaling.block,
          scaling.origin};
}

void fill_inputs(GemmCase& problem) {
  Random random(problem.spec.seed);
  const bool exact = problem.spec.values == Values::exact;
  std::vector<Array*> numbers{&problem.a.values, &problem.b.values};
  if (problem.c) numbers.push_back(&*problem.c);
  if (problem.bias) numbers.push_back(&*problem.bias);
  std::vector<Array*> inputs = numbers;
  for (Array* array : numbers) {
    array->fill([&](Index) { return exact ? static_cast<double>(random.between(-4, 4)) : random.uniform(-2, 2); });
  }
  for (Factor* factor : {&problem.a, &problem.b}) {
    if (!factor->scales) continue;
    factor->scales->fill([&](Index) { return exact ? random.pick({0.25, 0.5, 1.0, 2.0}) : random.uniform(0.25, 2); });
    inputs.push_back(&*factor->scales);
  }
  for (int special = 0; special < problem.spec.specials; ++special) {
    const std::size_t choice = random.bits() % inputs.size();
    Array& array = *inputs[choice];
    if (array.view().empty()) continue;
    const Index index{random.between(0, array.batches() - 1), random.between(0, array.rows() - 1),
                      random.between(0, array.columns() - 1)};
    // An infinite scale gives infinity if it multiplies a block's sum, and NaN if it multiplies each term.
    const bool may_be_infinite = choice < numbers.size() && array.view().dtype() != DType::e4m3;
    array.set(index, may_be_infinite ? random.pick({not_a_number, infinity, -infinity}) : not_a_number);
    array.upload();
  }
}

/// The textbook forms, so that the library's own are checked too.
double activated(Activation activation, double x) {
  if (activation == Activation::none || std::isnan(x) || x == infinity) return x;
  if (x == -infinity) return 0;
  switch (activation) {
    case Activation::gelu: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::silu: return x / (1 + std::exp(-x));
    default: return x > 0 ? x : 0;
  }
}

/// The relative error of one operation. Tensor cores truncate, so it is a whole unit in the last place.
double unit_error(const GemmSpec& spec) {
  const bool all_f64 =
      spec.factors.a.type == DType::f64 && spec.factors.b.type == DType::f64 && spec.d_type == DType::f64;
  return all_f64 ? 0x1p-52 : 0x1p-23;
}

/// The error of a sum, as a share of the sum of its terms' magnitudes.
double sum_error(const GemmSpec& spec, Device where) {
  const double additions = static_cast<double>(spec.k + 4) * unit_error(spec);
  if (where.kind == Device::Kind::cpu || !is_fp8(spec.factors.a.type) || !is_fp8(spec.factors.b.type)) return additions;
  // Inside a block of 128, an FP8 tensor core cuts each term, and its running sum 4 times, to 13 bits.
  return additions + static_cast<double>(std::min<std::int64_t>(spec.k, 128) + 4) * 0x1p-13;
}

std::ostream& operator<<(std::ostream& out, const FactorSpec& spec) {
  out << name_of(spec.type) << " " << spec.storage << (spec.shared ? " shared" : "");
  if (!spec.scaling) return out;
  const Scaling& scaling = *spec.scaling;
  return out << " in " << scaling.block[0] << "x" << scaling.block[1] << " blocks from (" << scaling.origin[0] << ", "
             << scaling.origin[1] << ") with scales " << scaling.storage << (scaling.shared ? " shared" : "");
}

}  // namespace

Factors plain_factors(DType a, DType b) { return {{.type = a}, {.type = b, .storage = by_columns}}; }

Factors blockwise_factors(DType a, DType b) {
  Factors factors = plain_factors(a, b);
  factors.a.scaling = {.block = {1, 128}, .storage = by_columns};
  factors.b.scaling = {.block = {128, 128}, .storage = {.order = Order::column_major, .pitch_alignment = 1}};
  return factors;
}

std::ostream& operator<<(std::ostream& out, const GemmSpec& spec) {
  out << spec.batches << " of " << spec.m << "x" << spec.n << "x" << spec.k << "\n  a: " << spec.factors.a
      << "\n  b: " << spec.factors.b << "\n  d: " << name_of(spec.d_type) << " " << spec.d_storage;
  if (spec.c == Addend::in_place) out << "\n  c: in place";
  if (spec.c == Addend::separate) out << "\n  c: " << spec.c_storage;
  if (spec.bias) out << "\n  bias: " << name_of(*spec.bias) << " " << spec.bias_storage;
  out << "\n  alpha " << spec.alpha;
  if (spec.beta) out << ", beta " << *spec.beta;
  return out << ", activation " << static_cast<int>(spec.activation) << ", max_sms " << spec.max_sms << ", "
             << (spec.values == Values::exact ? "exact" : "inexact") << " values, " << spec.specials
             << " specials, seed " << spec.seed;
}

Factor::Factor(const FactorSpec& spec, std::int64_t batches, std::int64_t rows, std::int64_t columns, Device where)
    : values(spec.type, shape_of(spec.shared ? 1 : batches, rows, columns), spec.storage, where),
      scales(scales_for(spec, values, where)),
      on_device_(scaled_view(spec, *this, &Array::view)),
      on_host_(scaled_view(spec, *this, &Array::host_view)) {}

GemmCase::GemmCase(const GemmSpec& description, Device where)
    : spec(description),
      a(spec.factors.a, spec.batches, spec.m, spec.k, where),
      b(spec.factors.b, spec.batches, spec.k, spec.n, where),
      d(spec.d_type, shape_of(spec.batches, spec.m, spec.n), spec.d_storage, where) {
  if (spec.c != Addend::none) c.emplace(spec.d_type, d.view().shape(), spec.c_storage, where);
  if (spec.bias) bias.emplace(*spec.bias, Dims{spec.n}, spec.bias_storage, where);
  fill_inputs(*this);
}

GemmOptions GemmCase::options(std::string kernel) const {
  GemmOptions result{.alpha = spec.alpha,
                     .beta = spec.beta,
                     .activation = spec.activation,
                     .kernel = std::move(kernel),
                     .max_sms = spec.max_sms};
  if (c) result.c = spec.c == Addend::in_place ? d.view() : c->view();
  if (bias) result.bias = bias->view();
  return result;
}

std::vector<GemmCandidate> GemmCase::candidates() const {
  return gemm_candidates(a.operand(), b.operand(), d.view(), options());
}

std::vector<std::string> GemmCase::schedules(const std::string& entry) const {
  std::vector<std::string> names;
  for (const GemmCandidate& candidate : candidates()) {
    const bool wanted = entry.empty() || candidate.name.substr(0, candidate.name.find('/')) == entry;
    if (wanted && candidate.refusal.empty()) names.push_back(candidate.name);
  }
  return names;
}

void GemmCase::reset_output() {
  d.poison();
  if (spec.c == Addend::in_place && spec.beta != 0) d.fill([&](Index index) { return c->get(index); });
}

std::vector<double> GemmCase::reference_product(const Factor& left, const Factor& right) const {
  std::vector<double> product(spec.batches * spec.m * spec.n);
  gemm(left.host_operand(), right.host_operand(), View(product.data(), DType::f64, d.view().shape()),
       {.kernel = "reference_gemm_cpu"});
  return product;
}

std::vector<double> GemmCase::product_of_magnitudes() const {
  const auto magnitudes = [&](const FactorSpec& factor_spec, const Factor& factor) {
    Factor copy(factor_spec, spec.batches, factor.values.rows(), factor.values.columns(), Device::cpu());
    copy.values.fill([&](Index index) { return std::abs(factor.values.get(index)); });
    if (copy.scales) copy.scales->fill([&](Index index) { return std::abs(factor.scales->get(index)); });
    return copy;
  };
  return reference_product(magnitudes(spec.factors.a, a), magnitudes(spec.factors.b, b));
}

Interval GemmCase::expected(Index index) const {
  const std::size_t position = (index.batch * spec.m + index.row) * spec.n + index.column;
  const double product = spec.alpha * product_[position];
  const double addend = c && spec.beta != 0 ? spec.beta.value_or(1) * c->get(index) : 0;
  const double shift = bias ? bias->get({.column = index.column}) : 0;
  const double sum = product + addend + shift;
  const double value = activated(spec.activation, sum);
  if (!std::isfinite(sum)) return {value, value};

  double error = 0;
  if (spec.values == Values::inexact) {
    error = std::abs(spec.alpha) * magnitudes_[position] * sum_error(spec, d.view().device()) +
            4 * unit_error(spec) * (std::abs(product) + std::abs(addend) + std::abs(shift));
  }
  // No smooth activation is steeper than 1.13, and each is x times a gate of at most 1 that takes a few operations.
  if (spec.activation > Activation::relu) error = 1.13 * error + 16 * unit_error(spec) * std::abs(sum);
  return {value - error, value + error};
}

testing::AssertionResult GemmCase::check() {
  if (product_.empty()) {
    product_ = reference_product(a, b);
    if (spec.values == Values::inexact) magnitudes_ = product_of_magnitudes();
  }
  testing::AssertionResult result = holds_within(d, [this](Index index) { return expected(index); });
  if (!result) result << "\nin " << spec;
  return result;
}

testing::AssertionResult GemmCase::run(const GemmOptions& given) {
  try {
    reset_output();
    gemm(a.operand(), b.operand(), d.view(), given);
    testing::AssertionResult result = check();
    if (!result) result << "\n  by " << GemmPlan(a.operand(), b.operand(), d.view(), given).choice().name;
    return result;
  } catch (const Error& error) {
    return testing::AssertionFailure() << error.what() << "\nin " << spec << "\n  with kernel \"" << given.kernel
                                       << '"';
  }
}

}  // namespace estoc::test
