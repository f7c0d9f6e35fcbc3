#include "bench/moe_operands.hpp"

#include <cmath>

#include "bench/weights.hpp"

namespace estoc::cli {

MoeOperands::MoeOperands(BenchDevice& device, const MoeShape& shape, std::optional<int> copies) {
  enum : std::uint64_t { seed_of_x = 1, seed_of_gate_up, seed_of_down, first_seed_of_routing = 1 << 15 };
  const Weights gate_up(device, shape.product(2 * shape.inner, shape.width), seed_of_gate_up);
  const Weights down(device, shape.product(shape.width, shape.inner), seed_of_down);
  const Storage rows{{shape.tokens, shape.width}, shape.token_type()};
  const auto slots = static_cast<double>(shape.tokens * shape.k);
  const double weight_bytes = static_cast<double>(gate_up.bytes() + down.bytes()) * static_cast<double>(shape.busy) /
                              static_cast<double>(shape.experts);
  load_ = {
      .operations = 6 * slots * static_cast<double>(shape.width * shape.inner),
      .bytes = weight_bytes + 2 * static_cast<double>(rows.bytes()) + slots * (sizeof(std::int32_t) + sizeof(float)),
      .copies = copies.value_or(copies_for(device, weight_bytes))};

  // With larger tokens the gates would saturate, and half of the second product's input would be zeros.
  const Input x = rows.at(device.take(rows.bytes()), device.id());
  device.fill_normal(x.data.data(), rows.type, shape.tokens * shape.width, seed_of_x,
                     1 / std::sqrt(static_cast<float>(shape.width)));
  const std::vector<Input> tokens = equal_inputs(device, rows, x, load_.copies);
  const std::vector<Input> first = gate_up.copies(load_.copies);
  const std::vector<Input> second = down.copies(load_.copies);
  for (std::size_t copy = 0; copy < tokens.size(); ++copy) {
    const Routing routing = random_routing(shape, first_seed_of_routing + copy);
    const Dims extents{shape.tokens, shape.k};
    copies_.push_back({tokens[copy].data,
                       first[copy],
                       second[copy],
                       device.upload(routing.ids.data(), DType::s32, extents),
                       device.upload(routing.weights.data(), DType::f32, extents),
                       {device, rows}});
    if (copy > 0) continue;
    verifier_.emplace(device, shape, x.data, ExpertWeights{gate_up.source(), gate_up.rounding(first[0].operand())},
                      ExpertWeights{down.source(), down.rounding(second[0].operand())}, routing);
  }
}

void MoeOperands::judge(Provider& provider) const {
  copies_.front().y.judge(provider, [verifier = verifier_.value()](const Input& y) { return verifier.check(y.data); });
}

}  // namespace estoc::cli
