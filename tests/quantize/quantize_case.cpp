#include "quantize/quantize_case.hpp"

#include <algorithm>
#include <cmath>

#include "support/activations.hpp"
#include "support/quantized.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

Dims input_shape(const QuantizeSpec& spec) {
  Dims shape = spec.shape;
  if (spec.options.swiglu) shape[shape.size() - 1] *= 2;
  return shape;
}

/// Any id that is not negative names a group.
std::int64_t group_count(const GroupSpec& groups) {
  return groups.kind == GroupKind::group_ids ? INT32_MAX : std::ssize(groups.numbers);
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const QuantizeSpec& spec) {
  const QuantizeOptions& options = spec.options;
  out << to_string(spec.shape) << "\n  x: " << name_of(spec.x_type) << " " << spec.x_storage << " below 2^"
      << spec.exponent << ", " << spec.specials << " specials, seed " << spec.seed << "\n  out: " << spec.out
      << "\n  eps " << options.eps << (options.pow2 ? ", pow2" : "") << (options.reciprocal ? ", reciprocal" : "")
      << (options.swiglu ? ", swiglu" : "");
  return spec.groups ? out << "\n  " << *spec.groups : out;
}

FactorSpec in_blocks_of(std::int64_t rows, std::int64_t columns, DType type, const Storage& storage) {
  return {type, storage, Scaling{{rows, columns}, rows == 1 ? by_columns : packed}};
}

QuantizeCase::QuantizeCase(const QuantizeSpec& description)
    : spec(description), x(spec.x_type, input_shape(spec), spec.x_storage), out(spec.out, spec.shape, device()) {
  if (spec.groups) {
    spec.options.groups = numbers_.emplace(*spec.groups).groups();
    owners_ = owners_of(*spec.groups, group_count(*spec.groups), x.rows());
  }
  Random random(spec.seed);
  x.for_each([&](Index at) {
    const double fraction = random.uniform(-0.99, 0.99);
    const int exponent = spec.exponent - static_cast<int>(random.between(0, 30));
    x.set(at, is_real(at) ? std::ldexp(fraction, exponent) : std::nan(""));
  });
  for (int special = 0; special < spec.specials && x.size() > 0; ++special) {
    const Index at{random.between(0, x.batches() - 1), random.between(0, x.rows() - 1),
                   random.between(0, x.columns() - 1)};
    x.set(at, random.pick({std::nan(""), -std::nan(""), HUGE_VAL, -HUGE_VAL}));
  }
  x.upload();
}

bool QuantizeCase::suits(const std::string& entry) const {
  return std::ranges::any_of(
      quantize_candidates(x.view(), *out.operand().scaled(), spec.options),
      [&](const Candidate& candidate) { return candidate.name == entry && candidate.refusal.empty(); });
}

Interval QuantizeCase::expected(Index at) const {
  if (!is_real(at)) return unwritten;
  if (!spec.options.swiglu) return {x.get(at), x.get(at)};
  const double up = x.get({at.batch, at.row, at.column + x.columns() / 2});
  return product_of(activated(Activation::silu, x.get(at), 0, 0x1p-23), {up, up});
}

testing::AssertionResult QuantizeCase::run(const std::string& entry) {
  out.values.poison();
  out.scales->poison();
  const Scaled& output = *out.operand().scaled();
  QuantizeOptions options = spec.options;
  options.kernel = entry;
  quantize(x.view(), output, options);
  testing::AssertionResult result = holds_quantized(
      out.values, *out.scales, output, spec.options, [this](Index at) { return expected(at); },
      spec.options.swiglu ? Zeros::have_either_sign : Zeros::keep_their_sign);
  if (!result) result << "\nin " << spec;
  return result;
}

}  // namespace estoc::test
