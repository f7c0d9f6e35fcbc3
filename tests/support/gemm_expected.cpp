// The right result of a `GemmCase`, worked out without the library.
#include <algorithm>
#include <cmath>

#include "support/activations.hpp"
#include "support/gemm_case.hpp"
#include "support/quantized.hpp"

namespace estoc::test {
namespace {

/// Rows `rows` and columns `columns` of what a factor stands for, packed.
std::vector<double> dequantized(const Factor& factor, std::int64_t batch, const Part& rows, const Part& columns) {
  std::vector<double> values;
  values.reserve((rows.end - rows.begin) * (columns.end - columns.begin));
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    for (std::int64_t column = columns.begin; column < columns.end; ++column) {
      values.push_back(factor.value({batch, row, column}));
    }
  }
  return values;
}

/// `sums += a @ b`, all row-major.
void multiply_add(double* sums, const std::vector<double>& a, const std::vector<double>& b, std::int64_t m,
                  std::int64_t n, std::int64_t k) {
  constexpr std::int64_t cached_rows = 32;
  for (std::int64_t first = 0; first < k; first += cached_rows) {
    for (std::int64_t row = 0; row < m; ++row) {
      for (std::int64_t inner = first; inner < std::min(first + cached_rows, k); ++inner) {
        const double left = a[row * k + inner];
        for (std::int64_t column = 0; column < n; ++column) sums[row * n + column] += left * b[inner * n + column];
      }
    }
  }
}

/// The relative error of one operation. Tensor cores truncate, so it is a whole unit in the last place.
double unit_error(const GemmSpec& spec) {
  const bool all_f64 =
      spec.factors.a.type == DType::f64 && spec.factors.b.type == DType::f64 && spec.d_type == DType::f64;
  return all_f64 ? 0x1p-52 : 0x1p-23;
}

std::uint32_t wrapped(double whole_number) {
  return static_cast<std::uint32_t>(static_cast<std::int64_t>(whole_number));
}

}  // namespace

double sum_error(const GemmSpec& spec, Device where) {
  const Factors& factors = spec.factors;
  double error = static_cast<double>(spec.k + 4) * unit_error(spec);
  for (const DType type : {factors.a.type, factors.b.type}) {
    if (factors.math == Math::tf32 && type == DType::f32) error += 0x1p-10;
  }
  if (where.kind == Device::Kind::cpu) return error;
  // Each scale, and then each weight, is rounded to 16 bits: to the activations' type, if that is so wide.
  const bool packed_nibbles = factors.b.prepacked && is_sub_byte(factors.b.type);
  const int a_bits = size_in_bits(factors.a.type);
  if ((factors.b.prepacked && a_bits == 16) || (packed_nibbles && a_bits == 8)) {
    error += 2 * ((a_bits == 16 ? factors.a.type : factors.b.scaling.value().type) == DType::f16 ? 0x1p-11 : 0x1p-8);
  }
  const bool b_is_fp8 = is_fp8(factors.b.type) || (packed_nibbles && factors.b.type == DType::s4);
  if ((!is_fp8(factors.a.type) && !factors.quantize_a) || !b_is_fp8) return error;
  // Inside a block of 128, an FP8 tensor core cuts each term, and its running sum 4 times, to 13 bits.
  // With fast math, all of K is one block.
  const std::int64_t block = factors.math == Math::fast ? spec.k : std::min<std::int64_t>(spec.k, 128);
  return error + static_cast<double>(block + std::max<std::int64_t>(block / 32, 4)) * 0x1p-13;
}

/// With `quantize_a`, blocks are measured over the rows that are given, so groups need blocks one row high.
std::vector<double> GemmCase::multiplied_a(std::int64_t batch, const Part& rows, const Part& depth) const {
  const std::int64_t k = depth.end - depth.begin;
  std::vector<double> values = dequantized(a, batch, a_rows ? Part{0, 0, a.values.rows()} : rows, depth);
  if (spec.factors.quantize_a) round_to_e4m3(values, k, *spec.factors.quantize_a);
  if (!a_rows) return values;
  std::vector<double> gathered((rows.end - rows.begin) * k);
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    const std::int64_t source = (*a_rows)[row];
    if (source >= 0) std::copy_n(values.begin() + source * k, k, gathered.begin() + (row - rows.begin) * k);
  }
  return gathered;
}

void GemmCase::compute_product() {
  const bool bounded = spec.values == Values::inexact && !is_integer(spec.d_type);
  owners_.assign(d.batches() * spec.m, -1);
  product_.assign(owners_.size() * spec.n, 0);
  magnitudes_.assign(bounded ? product_.size() : 0, 0);
  for (const Part& part : parts()) {
    const Part rows = spec.along_k() ? Part{0, 0, spec.m} : part;
    const Part depth = spec.along_k() ? part : Part{0, 0, spec.k};
    if (rows.begin == rows.end) continue;
    const std::int64_t first = (spec.shares_rows() ? 0 : part.group * spec.m) + rows.begin;
    std::fill_n(&owners_[first], rows.end - rows.begin, part.group);
    std::vector<double> left = multiplied_a(part.group, rows, depth);
    std::vector<double> right = dequantized(b, part.group, depth, {0, 0, spec.n});
    const auto add_to = [&](std::vector<double>& sums) {
      multiply_add(sums.data() + first * spec.n, left, right, rows.end - rows.begin, spec.n, depth.end - depth.begin);
    };
    add_to(product_);
    if (!bounded) continue;
    for (std::vector<double>* factor : {&left, &right}) {
      for (double& value : *factor) value = std::abs(value);
    }
    add_to(magnitudes_);
  }
}

Interval GemmCase::expected_before_gating(Index index, std::int64_t row, Activation activation) const {
  const std::size_t position = row * spec.n + index.column;
  const double beta = spec.beta.value_or(1);
  const double from_c = c && beta != 0 ? c->get(index) : 0;
  const double shift = bias ? bias->get({0, spec.bias_per_group ? owners_[row] : 0, index.column}) : 0;
  if (is_integer(spec.d_type)) {
    const double sum = static_cast<std::int32_t>(wrapped(spec.alpha) * wrapped(product_[position]) +
                                                 wrapped(beta) * wrapped(from_c) + wrapped(shift));
    return activated(activation, sum, 0, 0);
  }
  const double product = spec.alpha * product_[position];
  const double addend = beta * from_c;
  double error = 0;
  if (spec.values == Values::inexact) {
    error = std::abs(spec.alpha) * magnitudes_[position] * sum_error(spec, where_) +
            4 * unit_error(spec) * (std::abs(product) + std::abs(addend) + std::abs(shift));
  }
  return activated(activation, product + addend + shift, error, unit_error(spec));
}

Interval GemmCase::expected(Index index) const {
  const std::int64_t row = d_rows ? d_rows->picker_of(index.row) : index.batch * spec.m + index.row;
  if (row < 0 || owners_[row] < 0) {
    return starts_as_c() ? Interval{c->get(index), c->get(index)} : unwritten;
  }
  if (!is_gated(spec.activation)) return expected_before_gating(index, row, spec.activation);
  const Index gate{index.batch, index.row, spec.interleaved ? 2 * index.column : index.column};
  const Index up{index.batch, index.row, gate.column + (spec.interleaved ? 1 : spec.n / 2)};
  return gated_product(spec.activation, expected_before_gating(gate, row, spec.activation),
                       expected_before_gating(up, row, Activation::none));
}

testing::AssertionResult GemmCase::check() {
  if (owners_.empty()) compute_product();
  const auto right = [this](Index index) { return expected(index); };
  testing::AssertionResult result =
      d_scales ? holds_quantized(d, *d_scales, output_, {.reciprocal = true}, right, Zeros::have_either_sign)
               : holds_within(d, right);
  if (!result) result << "\nin " << spec;
  return result;
}

}  // namespace estoc::test
