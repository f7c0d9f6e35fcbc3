// How the rows or the columns of an implicit matrix are numbered, and how a range of them falls into even runs.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/group_parts.hpp"
#include "ops/conv/problem.hpp"

namespace estoc::detail::cpu {

/// Far into the padding an offset may overflow. No such offset is used, and a step back undoes it.
inline std::int64_t wrapping_product_plus(std::int64_t a, std::int64_t b, std::int64_t addend = 0) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * b + addend);
}

/// Where an element is, or the step from one to another. It has no defaults, so that an array of runs costs nothing to
/// declare.
struct Place {
  std::int64_t element;
  std::int64_t addend;  // This and the next are an output's offsets in c and in the bias.
  std::int64_t bias;
  std::array<std::int64_t, conv_axes> at;  // It stays 0 along an axis whose padding is never read.

  [[nodiscard]] Place moved(const Place& step, std::int64_t times = 1) const {
    const auto move = [times](std::int64_t from, std::int64_t by) { return wrapping_product_plus(by, times, from); };
    return {move(element, step.element),
            move(addend, step.addend),
            move(bias, step.bias),
            {move(at[0], step.at[0]), move(at[1], step.at[1]), move(at[2], step.at[2])}};
  }

  [[nodiscard]] bool on_padded_axis() const { return (at[0] | at[1] | at[2]) != 0; }

  friend bool operator==(const Place&, const Place&) = default;
};

/// The image, a spatial axis, the channel or the like.
struct Digit {
  std::int64_t extent = 1;
  Place step{};
};

/// The indices `first`, `first + spacing` and so on, whose places are the numbering's `step` apart.
struct Run {
  std::int64_t first;
  std::int64_t count;
  Place place;
};

/// Indices in a mixed radix.
class Numbering {
 public:
  /// The digits come outermost first. Only if it `may_clip` does a run move along an axis with padding, and it must
  /// then move forwards.
  Numbering(std::span<const Digit> digits, bool may_clip);

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::int64_t spacing() const { return spacing_; }
  [[nodiscard]] std::int64_t longest_run() const { return digits_[along_].extent; }
  [[nodiscard]] const Place& step() const { return digits_[along_].step; }

  /// The longest run that starts at `index` and ends before `end`.
  [[nodiscard]] Run run_at(std::int64_t index, std::int64_t end) const;

  /// The runs cover the range once.
  template <class Visit>
  void for_each_run(Range range, Visit visit) const {
    const std::int64_t period = spacing_ * longest_run();
    for (std::int64_t begin = range.begin; begin < range.end;) {
      const std::int64_t end = min((begin / period + 1) * period, range.end);
      for (std::int64_t first = begin; first < min(begin + spacing_, end); ++first) visit(run_at(first, end));
      begin = end;
    }
  }

 private:
  std::array<Digit, 2 * conv_axes + 2> digits_{};  // Innermost first. The first has extent 1, for runs of one.
  int count_ = 1;
  int along_ = 0;
  std::int64_t spacing_ = 1;
  std::int64_t size_ = 1;
};

}  // namespace estoc::detail::cpu
