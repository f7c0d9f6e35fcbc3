#include "ops/conv/cpu/numbering.hpp"

#include "ops/gemm/cpu/routines.hpp"

namespace estoc::detail::cpu {

Numbering::Numbering(std::span<const Digit> digits, bool may_clip) {
  for (; !digits.empty(); digits = digits.first(digits.size() - 1)) {
    const Digit& digit = digits.back();
    size_ *= digit.extent;
    if (digit.extent <= 1) continue;
    Digit& inner = digits_[count_ - 1];
    if (count_ > 1 && digit.step == Place{}.moved(inner.step, inner.extent)) {
      inner.extent *= digit.extent;
    } else {
      digits_[count_++] = digit;
    }
  }
  // Runs follow the innermost digit that is long enough for a short vector, or else the longest.
  constexpr std::int64_t long_enough = 4;
  std::int64_t longest = 1;
  std::int64_t spacing = 1;
  for (int index = 1; index < count_ && longest < long_enough; spacing *= digits_[index++].extent) {
    const std::int64_t length = min(digits_[index].extent, most_depth / spacing);
    if (length <= longest || (!may_clip && digits_[index].step.on_padded_axis())) continue;
    longest = length;
    along_ = index;
    spacing_ = spacing;
  }
}

Run Numbering::run_at(std::int64_t index, std::int64_t end) const {
  Run run{index, along_ == 0 ? 1 : spacing_ == 1 ? end - index : ceil_div(end - index, spacing_), {}};
  for (int digit = 1; digit < count_; ++digit) {
    const auto& [extent, step] = digits_[digit];
    const std::int64_t outer = index < extent ? 0 : index / extent;
    const std::int64_t value = index - outer * extent;
    if (digit == along_) run.count = min(run.count, extent - value);
    run.place = run.place.moved(step, value);
    index = outer;
  }
  return run;
}

}  // namespace estoc::detail::cpu
