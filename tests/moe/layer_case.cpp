#include "moe/layer_case.hpp"

#include <cmath>
#include <numeric>

namespace estoc::test {
namespace {

GemmSpec product_without_rows(const LayerSpec& layer, const FactorSpec& form, std::int64_t outputs, std::int64_t inputs,
                              std::uint64_t seed) {
  const DType multiplied = layer.quantize_a.value_or(is_fp8(form.type)) ? DType::e4m3 : layer.x_type;
  return grouped({.n = outputs,
                  .k = inputs,
                  .factors = {{multiplied}, form},
                  .bias = layer.bias,
                  .bias_storage = layer.storage,
                  .values = layer.values,
                  .seed = seed,
                  .bias_per_group = true},
                 GroupKind::ends, std::vector<std::int32_t>(layer.experts));
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const LayerSpec& spec) {
  out << spec.tokens << " tokens of " << name_of(spec.x_type) << " to " << spec.k << " of " << spec.experts
      << " experts from " << spec.first_expert << ", H " << spec.width << ", I " << spec.inner
      << "\n  gate_up: " << spec.gate_up << "\n  down: " << spec.down.value_or(spec.gate_up) << "\n  activation "
      << static_cast<int>(spec.activation) << (spec.interleaved ? ", interleaved" : "");
  if (spec.quantize_a) out << ", quantize_a " << *spec.quantize_a;
  if (spec.bias) out << ", biases of " << name_of(*spec.bias);
  return out << "\n  y: " << name_of(spec.y_type) << ", ids: " << name_of(spec.id_type)
             << ", weights: " << name_of(spec.weight_type) << ", all " << spec.storage << "\n  max_sms " << spec.max_sms
             << ", seed " << spec.seed;
}

Experts::Experts(const LayerSpec& layer, const FactorSpec& form, std::int64_t outputs, std::int64_t inputs,
                 std::uint64_t seed)
    : product_(product_without_rows(layer, form, outputs, inputs, seed)) {
  product_.b.values.for_each([&](Index at) { values_.push_back(product_.b.value(at)); });
}

double Experts::root_mean_square() const {
  const double squares = std::inner_product(values_.begin(), values_.end(), values_.begin(), 0.0);
  return squares == 0 ? 1 : std::sqrt(squares / static_cast<double>(values_.size()));
}

void Experts::thin_out(Random& random) {
  Factor& weight = product_.b;
  weight.values.fill([&](Index at) {
    if (random.between(1, product_.spec.k) <= 4) return weight.values.get(at);
    values_[weight.values.position(at)] = 0;
    return weight.zeros ? weight.zeros->get(weight.block_of(at)) : 0;
  });
  const Factors& factors = product_.spec.factors;
  if (factors.b.sparse) weight.sparsify();
  if (factors.b.prepacked) weight.prepack(factors.a.type);
}

LayerCase::LayerCase(const LayerSpec& description)
    : spec(description),
      gate_up(spec, spec.gate_up, is_gated(spec.activation) ? 2 * spec.inner : spec.inner, spec.width, 3 * spec.seed),
      down(spec, spec.down.value_or(spec.gate_up), spec.width, spec.inner, 3 * spec.seed + 1),
      x(spec.x_type, {spec.tokens, spec.width}, spec.storage),
      ids(spec.id_type, {spec.tokens, spec.k}, spec.storage),
      weights(spec.weight_type, {spec.tokens, spec.k}, spec.storage),
      y(spec.y_type, {spec.tokens, spec.width}, spec.storage),
      random_(3 * spec.seed + 2),
      token_scale_(std::exp2(
          std::round(std::log2(1.5 / gate_up.root_mean_square() / std::sqrt(static_cast<double>(spec.width) + 1))))) {
  if (spec.values == Values::exact) down.thin_out(random_);
  reroute();
}

std::int64_t LayerCase::expert_of(Index slot) const {
  const double expert = ids.get(slot) - static_cast<double>(spec.first_expert);
  return expert >= 0 && expert < static_cast<double>(spec.experts) ? static_cast<std::int64_t>(expert) : -1;
}

/// A 7 in each block makes its scale a power of two, so that quantising gives just the small integers. A call that
/// failed to quantise would be 3% off.
double LayerCase::any_token_element(Index at) {
  if (spec.values == Values::inexact) return random_.uniform(-4, 4);
  const auto number = static_cast<double>(random_.between(-4, 4));
  if (!gate_up.quantize_input()) return number;
  return at.column % 128 == 0 ? 7 : number * (1 + 0x1p-5);
}

void LayerCase::reroute() {
  ids.fill([&](Index /*at*/) {
    const std::int64_t end = spec.first_expert + spec.experts;
    if (spec.experts > 0 && (spec.ids == Ids::valid || !random_.one_in(3))) {
      return static_cast<double>(random_.between(spec.first_expert, end - 1));
    }
    return static_cast<double>(random_.one_in(3) ? spec.first_expert - 1
                                                 : any_stray_number(random_, spec.id_type, end));
  });
  std::vector<bool> routed(spec.tokens);
  weights.fill([&](Index at) {
    if (expert_of(at) < 0) return std::nan("");
    routed[at.row] = true;
    return random_.uniform(-1, 1);
  });
  x.fill([&](Index at) { return routed[at.row] ? token_scale_ * any_token_element(at) : std::nan(""); });
}

MoeOptions LayerCase::options(std::string kernel) const {
  return {.activation = spec.activation,
          .interleaved = spec.interleaved,
          .gate_up_bias = gate_up.bias(),
          .down_bias = down.bias(),
          .quantize_a = spec.quantize_a,
          .first_expert = spec.first_expert,
          .kernel = std::move(kernel),
          .max_sms = spec.max_sms};
}

std::vector<Candidate> LayerCase::candidates() const {
  return moe_candidates(x.view(), gate_up.operand(), down.operand(), ids.view(), weights.view(), y.view(), options());
}

void LayerCase::call(const MoeOptions& given) const {
  moe(x.view(), gate_up.operand(), down.operand(), ids.view(), weights.view(), y.view(), given);
}

testing::AssertionResult LayerCase::run(const MoeOptions& given) {
  try {
    y.poison();
    call(given);
    return check();
  } catch (const Error& error) {
    return testing::AssertionFailure() << error.what() << "\nin " << spec;
  }
}

}  // namespace estoc::test
