// Two quantisations of one matrix as two calls, for whatever the fused kernel refuses.
#include "core/dispatch.hpp"
#include "ops/quantize/problem.hpp"

namespace estoc::detail {
namespace {

class QuantizeInTurn final : public Kernel<QuantizeBothProblem> {
 public:
  explicit QuantizeInTurn(Device::Kind device)
      : Kernel(device == Device::Kind::cpu ? "quantize_in_turn_cpu" : "quantize_in_turn_cuda", device,
               "One quantiser after the other", Family::portable) {}

  [[nodiscard]] std::vector<Offer> offers(const QuantizeBothProblem& problem) const override {
    return {{.microseconds = plan(problem.parts[0], {"quantize_both"}).offer.microseconds +
                             plan(problem.parts[1], {"quantize_both"}).offer.microseconds}};
  }

  void run(const QuantizeBothProblem& problem, const Schedule& /*schedule*/,
           const Resources& resources) const override {
    for (const QuantizeProblem& part : problem.parts) dispatch(part, {"quantize_both", resources.stream});
  }
};

}  // namespace

void add_quantize_in_turn(Manifest& manifest, Device::Kind device) { manifest.add<QuantizeInTurn>(device); }

}  // namespace estoc::detail
