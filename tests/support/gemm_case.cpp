#include "support/gemm_case.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <estoc/numeric/arithmetic.hpp>

#include "support/random.hpp"

namespace estoc::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Dims shape_of(std::int64_t batches, std::int64_t rows, std::int64_t columns) {
  return batches == 1 ? Dims{rows, columns} : Dims{batches, rows, columns};
}

/// With groups, an operand has a batch axis just if it is `per_group`, even for a single group.
Dims shape_in(const GemmSpec& spec, bool per_group, std::int64_t rows, std::int64_t columns) {
  if (!spec.groups) return shape_of(spec.batches, rows, columns);
  return per_group ? Dims{spec.batches, rows, columns} : Dims{rows, columns};
}

Dims factor_shape(const GemmSpec& spec, const FactorSpec& factor, bool per_group, std::int64_t rows,
                  std::int64_t columns) {
  return factor.shared && !spec.groups ? Dims{rows, columns} : shape_in(spec, per_group, rows, columns);
}

Dims output_shape(const GemmSpec& spec, std::int64_t columns) {
  return shape_in(spec, !spec.shares_rows(), spec.d_rows ? spec.d_rows->rows : spec.m, columns);
}

double any_number(Random& random, DType type, Values values) {
  if (type == DType::u4) return static_cast<double>(random.between(0, 15));
  if (type == DType::s4) return static_cast<double>(random.between(-8, 7));
  if (type == DType::e2m1) return random.pick({0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0}) * random.pick({-1, 1});
  if (type == DType::s8) return static_cast<std::int8_t>(random.bits());
  if (type == DType::u8) return static_cast<std::uint8_t>(random.bits());
  if (values == Values::exact) return static_cast<double>(random.between(-4, 4));
  return type == DType::s32 ? static_cast<std::int32_t>(random.bits()) : random.uniform(-2, 2);
}

bool has_nan(DType type) { return !is_integer(type) && type != DType::e2m1; }

double any_scale(Random& random, DType type, Values values) {
  return values == Values::exact || type == DType::e8m0 ? random.pick({0.25, 0.5, 1.0, 2.0}) : random.uniform(0.25, 2);
}

/// Fills and uploads the parts that few operands have. Zero points of bytes stay near the middle, which keeps sums
/// exact.
void fill_rare_parts(Random& random, Factor& factor, Values values) {
  if (factor.zeros) {
    const DType codes = factor.values.type();
    const double middle = codes == DType::u8 ? 128 : 0;
    factor.zeros->fill([&](Index /*at*/) {
      return is_sub_byte(codes) ? any_number(random, codes, values) : middle + any_number(random, DType::s4, values);
    });
  }
  if (factor.tensor_scale) {
    factor.tensor_scale->fill([&](Index /*at*/) { return any_scale(random, DType::f32, values); });
  }
  if (factor.group_index) {
    const bool down = factor.operand().scaled()->block[1] == 1;
    const std::int64_t groups = down ? factor.scales->rows() : factor.scales->columns();
    factor.group_index->fill([&](Index /*at*/) { return static_cast<double>(random.between(0, groups - 1)); });
  }
}

/// Zeroes two of each four, down every column.
void zero_half(Random& random, Array& values) {
  values.for_each([&](Index at) {
    if (at.row % 4 != 0) return;
    const std::int64_t first = random.between(0, 3);
    for (const std::int64_t place : {first, (first + random.between(1, 3)) % 4}) {
      if (at.row + place < values.rows()) values.set({at.batch, at.row + place, at.column}, 0);
    }
  });
}

/// Puts NaN in the elements that are not `real`, and in the scales that only they use.
void spoil_unless(Factor& factor, const std::function<bool(Index)>& real) {
  if (!has_nan(factor.values.type())) return;
  std::vector<bool> used(factor.scales ? factor.scales->size() : 0);
  factor.values.for_each([&](Index at) {
    if (!real(at)) {
      factor.values.set(at, not_a_number);
    } else if (factor.scales) {
      used[factor.scales->position(factor.block_of(at))] = true;
    }
  });
  if (!factor.scales) return;
  factor.scales->for_each([&](Index at) {
    if (!used[factor.scales->position(at)]) factor.scales->set(at, not_a_number);
  });
}

}  // namespace

Factors plain_factors(DType a, DType b) { return {{.type = a}, {.type = b, .storage = by_columns}}; }

Factors blockwise_factors(DType a, DType b) {
  Factors factors = plain_factors(a, b);
  factors.a.scaling = {.block = {1, 128}, .storage = by_columns};
  factors.b.scaling = {.block = {128, 128}, .storage = {.order = Order::column_major, .pitch_alignment = 1}};
  return factors;
}

Factors narrow_factors(DType a, DType codes, std::int64_t group, DType scales) {
  Factors factors = plain_factors(a, codes);
  factors.b.scaling = {.block = {group, 1}, .storage = by_columns, .type = scales};
  if (codes == DType::u4 || codes == DType::u8) factors.b.scaling->zeros = DType::u8;
  if (scales == DType::e4m3) factors.b.scaling->tensor_scale = TensorScale::per_matrix;
  return factors;
}

Factors prepacked(Factors factors) {
  factors.b.prepacked = true;
  return factors;
}

Factors sparse_factors(DType type) {
  Factors factors = plain_factors(type, type);
  factors.b.sparse = true;
  if (is_fp8(type)) factors.math = Math::fast;
  return factors;
}

GemmSpec grouped(GemmSpec spec, GroupKind kind, std::vector<std::int32_t> sizes, std::int64_t spare) {
  if (kind == GroupKind::k_ends) {
    for (std::int32_t& size : sizes) size = round_up(size, spec.k_alignment());
  }
  spec.batches = std::ssize(sizes);
  spec.groups = groups_of(kind, sizes);
  (spec.along_k() ? spec.k : spec.m) = extent_of(*spec.groups) + spare;
  if (kind == GroupKind::group_ids) spec.groups->numbers.resize(spec.m, -1);
  return spec;
}

GemmSpec suited_to_types(GemmSpec spec) {
  if (spec.factors.b.sparse) spec.specials = 0;                // They may or may not meet the zeros.
  if (spec.factors.quantize_a) spec.values = Values::inexact;  // Its scales are no powers of two.
  if (spec.factors.are_whole_numbers()) {
    const auto whole_number = [](double value) { return std::round(value == std::round(value) ? value : 37 * value); };
    spec.d_type = DType::s32;
    if (spec.bias) spec.bias = DType::s32;
    spec.alpha = whole_number(spec.alpha);
    if (spec.beta) spec.beta = whole_number(*spec.beta);
    spec.activation = std::min(spec.activation, Activation::relu);
    spec.specials = 0;
  }
  const bool gated = is_gated(spec.activation);
  if (!gated) spec.interleaved = false;
  if (gated) spec.n += spec.n % 2;
  if (gated && spec.d_type == DType::f64) spec.d_type = DType::f32;
  if ((gated || is_fp8(spec.d_type)) && spec.c == Addend::in_place) spec.c = Addend::separate;
  return spec;
}

std::ostream& operator<<(std::ostream& out, const GemmSpec& spec) {
  out << spec.batches << " of " << spec.m << "x" << spec.n << "x" << spec.k << "\n  a: " << spec.factors.a
      << "\n  b: " << spec.factors.b << "\n  d: " << name_of(spec.d_type) << " " << spec.d_storage;
  if (spec.c == Addend::in_place) out << "\n  c: in place";
  if (spec.c == Addend::separate) out << "\n  c: " << spec.c_storage;
  if (spec.bias) out << "\n  bias: " << name_of(*spec.bias) << " " << spec.bias_storage;
  if (spec.bias && spec.bias_per_group) out << " per group";
  if (is_fp8(spec.d_type))
    out << "\n  d's scales: " << spec.d_scale_storage << ", and any c is " << name_of(spec.c_type);
  if (spec.groups) out << "\n  " << *spec.groups;
  if (spec.a_rows) out << "\n  a_rows: " << *spec.a_rows;
  if (spec.d_rows) out << "\n  d_rows: " << *spec.d_rows;
  if (const auto& block = spec.factors.quantize_a) out << "\n  quantize_a: " << (*block)[0] << "x" << (*block)[1];
  out << "\n  " << std::array{"", "tf32, ", "fast, "}.at(static_cast<std::size_t>(spec.factors.math)) << "alpha "
      << spec.alpha;
  if (spec.beta) out << ", beta " << *spec.beta;
  return out << ", activation " << static_cast<int>(spec.activation) << (spec.interleaved ? ", interleaved" : "")
             << ", max_sms " << spec.max_sms << ", " << (spec.values == Values::exact ? "exact" : "inexact")
             << " values, " << spec.specials << " specials, seed " << spec.seed;
}

GemmCase::GemmCase(const GemmSpec& description, Device where)
    : spec(description),
      a(spec.factors.a,
        factor_shape(spec, spec.factors.a, spec.grouped_by(GroupKind::counts), spec.a_rows ? spec.a_rows->rows : spec.m,
                     spec.k),
        where),
      b(spec.factors.b, factor_shape(spec, spec.factors.b, !spec.along_k(), spec.k, spec.n), where),
      d(spec.d_type, output_shape(spec, is_gated(spec.activation) ? spec.n / 2 : spec.n), spec.d_storage, where),
      where_(where),
      output_{d.view(), d.view(), {1, 128}} {
  if (is_fp8(spec.d_type)) {
    const Dims shape = output_shape(spec, ceil_div(d.columns(), 128));
    output_.scales = d_scales.emplace(DType::f32, shape, spec.d_scale_storage, where).view();
  }
  if (spec.c != Addend::none)
    c.emplace(d_scales ? spec.c_type : spec.d_type, output_shape(spec, spec.n), spec.c_storage, where);
  if (spec.bias)
    bias.emplace(*spec.bias, spec.bias_per_group ? Dims{spec.batches, spec.n} : Dims{spec.n}, spec.bias_storage, where);
  if (spec.groups) numbers_.emplace(*spec.groups, where);
  if (spec.a_rows) a_rows.emplace(*spec.a_rows, spec.m, where);
  if (spec.d_rows) d_rows.emplace(*spec.d_rows, spec.m, where);
  fill_inputs();
}

std::vector<Part> GemmCase::parts() const {
  if (spec.along_k()) return parts_of(*spec.groups, spec.batches, spec.k, spec.k_alignment());
  if (spec.groups) return parts_of(*spec.groups, spec.batches, spec.m);
  std::vector<Part> batches(spec.batches);
  for (std::int64_t batch = 0; batch < spec.batches; ++batch) batches[batch] = {batch, 0, spec.m};
  return batches;
}

void GemmCase::fill_inputs() {
  Random random(spec.seed);
  std::vector<Array*> inputs{&a.values, &b.values};
  if (c) inputs.push_back(&*c);
  if (bias) inputs.push_back(&*bias);
  for (Array* array : inputs)
    array->for_each([&](Index at) { array->set(at, any_number(random, array->type(), spec.values)); });
  if (a.scales && size_in_bits(a.values.type()) == 8 && is_integer(a.values.type()) && spec.values == Values::exact) {
    // Whole bytes by whole bytes would pass FP32's 24 bits.
    const double middle = a.values.type() == DType::u8 && a.zeros ? 128 : 4;
    a.values.for_each([&](Index at) { a.values.set(at, middle + any_number(random, DType::f32, spec.values)); });
  }
  const std::size_t numbers = inputs.size();
  for (Factor* factor : {&a, &b}) {
    if (!factor->scales) continue;
    Array& scales = *inputs.emplace_back(&*factor->scales);
    scales.for_each([&](Index at) { scales.set(at, any_scale(random, scales.type(), spec.values)); });
    fill_rare_parts(random, *factor, spec.values);
  }
  for (int special = 0; special < spec.specials; ++special) {
    const std::size_t choice = random.bits() % inputs.size();
    Array& array = *inputs[choice];
    if (array.size() == 0 || !has_nan(array.type())) continue;
    const Index index{random.between(0, array.batches() - 1), random.between(0, array.rows() - 1),
                      random.between(0, array.columns() - 1)};
    // An infinite scale gives infinity if it multiplies a block's sum, and NaN if it multiplies each term.
    const bool may_be_infinite = choice < numbers && array.type() != DType::e4m3;
    array.set(index, may_be_infinite ? random.pick({not_a_number, infinity, -infinity}) : not_a_number);
  }
  pick_rows();
  spoil_padding();
  if (spec.factors.b.sparse) zero_half(random, b.values);
  for (Array* array : inputs) array->upload();
  if (spec.factors.b.sparse) b.sparsify();
  if (spec.factors.b.prepacked) b.prepack(spec.factors.a.type);
}

void GemmCase::pick_rows() {
  if (!a_rows && !d_rows) return;
  Random random(~spec.seed);
  const auto owners = spec.groups ? owners_of(*spec.groups, spec.batches, spec.m) : std::vector<std::int64_t>(spec.m);
  if (a_rows) a_rows->draw(random, owners, Repeats::allowed);
  if (d_rows) d_rows->draw(random, owners, Repeats::never);
}

void GemmCase::spoil_padding() {
  if (a_rows) {
    // In a taller block, a row that none picks still counts towards the scale that quantize_a gives the others.
    if (spec.factors.quantize_a && (*spec.factors.quantize_a)[0] > 1) return;
    return spoil_unless(a, [&](Index at) { return a_rows->picker_of(at.row) >= 0; });
  }
  if (!spec.groups) return;
  if (spec.along_k()) {
    const std::int64_t last_end = spec.batches == 0 ? 0 : parts().back().end;
    spoil_unless(a, [&](Index at) { return at.column < last_end; });
    spoil_unless(b, [&](Index at) { return at.row < last_end; });
    return;
  }
  const std::vector<std::int64_t> owners = owners_of(*spec.groups, spec.batches, spec.m);
  spoil_unless(a, [&](Index at) { return owners[at.batch * spec.m + at.row] >= 0; });
}

void GemmCase::regroup(const std::vector<std::int32_t>& numbers) {
  spec.groups->numbers = numbers;
  numbers_->set(numbers);
  fill_inputs();
  owners_.clear();
}

GemmOptions GemmCase::options(std::string kernel) const {
  GemmOptions result{.alpha = spec.alpha,
                     .beta = spec.beta,
                     .activation = spec.activation,
                     .kernel = std::move(kernel),
                     .max_sms = spec.max_sms,
                     .math = spec.factors.math,
                     .quantize_a = spec.factors.quantize_a,
                     .interleaved = spec.interleaved};
  if (a_rows) result.a_rows = a_rows->view();
  if (d_rows) result.d_rows = d_rows->view();
  if (c) result.c = spec.c == Addend::in_place ? d.view() : c->view();
  if (bias) result.bias = bias->view();
  return result;
}

std::vector<GemmCandidate> GemmCase::candidates(const GemmOptions& given) const {
  if (numbers_) return grouped_gemm_candidates(a.operand(), b.operand(), output(), numbers_->groups(), given);
  return gemm_candidates(a.operand(), b.operand(), output(), given);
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
  if (d_scales) d_scales->poison();
  if (starts_as_c()) d.fill([&](Index index) { return c->get(index); });
}

void GemmCase::call(Operand left, Operand right, Operand result, const GemmOptions& given) const {
  if (numbers_) return grouped_gemm(left, right, result, numbers_->groups(), given);
  gemm(left, right, result, given);
}

testing::AssertionResult GemmCase::run(const GemmOptions& given) {
  try {
    reset_output();
    call(given);
    testing::AssertionResult result = check();
    if (result) return result;
    const std::vector<GemmCandidate> all = candidates(given);
    return result << "\n  by " << (given.kernel.empty() && !all.empty() ? all.front().name : given.kernel);
  } catch (const Error& error) {
    return testing::AssertionFailure() << error.what() << "\nin " << spec << "\n  with kernel \"" << given.kernel
                                       << '"';
  }
}

void call_list(const std::deque<GemmCase>& cases, const std::string& kernel, Stream stream) {
  GemmOptions options;
  std::vector<GemmItem> items;
  for (const GemmCase& problem : cases) {
    options = problem.options(kernel);
    items.push_back({problem.a.operand(), problem.b.operand(), problem.output(), std::exchange(options.c, {}),
                     std::exchange(options.bias, {})});
  }
  options.stream = stream;
  gemm_list(items, options);
}

testing::AssertionResult run_list(std::deque<GemmCase>& cases, const std::string& kernel) {
  for (GemmCase& problem : cases) problem.reset_output();
  try {
    call_list(cases, kernel);
  } catch (const Error& error) {
    return testing::AssertionFailure() << error.what() << "\nin a list that starts with " << cases.at(0).spec;
  }
  for (std::size_t item = 0; item < cases.size(); ++item) {
    if (testing::AssertionResult result = cases[item].check(); !result) {
      return result << "\n  as item " << item << " of " << cases.size() << ", with kernel \"" << kernel << '"';
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace estoc::test
