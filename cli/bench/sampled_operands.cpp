#include "bench/sampled_operands.hpp"

#include "bench/host_rows.hpp"

namespace estoc::cli {

View ArrayMaker::unfilled(const Dims& extents, DType type) const {
  return {device_->take(static_cast<std::size_t>(elements_in(extents) * size_of(type))), type, extents, device_->id()};
}

View ArrayMaker::input(const Dims& extents, DType type, std::uint64_t seed, float deviation) const {
  const View array = unfilled(extents, type);
  device_->fill_normal(array.data(), type, elements_in(extents), seed, deviation);
  return array;
}

View ArrayMaker::output(const Dims& extents, DType type) {
  const GuardedOutput& made = outputs_.emplace_back(*device_, Storage{{1, elements_in(extents)}, type});
  return {made.view().data(), type, extents, device_->id()};
}

void judge_rows(Provider& provider, const std::vector<GuardedOutput>& outputs,
                const std::vector<RowVerifier>& verifiers) {
  std::vector<Provider> guards(outputs.size());
  for (std::size_t place = 0; place < guards.size(); ++place) {
    outputs[place].judge(guards[place], [](const Input& /*output*/) { return Verdict{}; });
  }
  provider.poison = [guards] {
    for (const Provider& guard : guards) guard.poison();
  };
  provider.check = [guards, verifiers] {
    Verdict verdict;
    for (const RowVerifier& verifier : verifiers) verdict.include(verifier.check(), "");
    for (const Provider& guard : guards) verdict.include(guard.check(), "");
    return verdict;
  };
}

}  // namespace estoc::cli
