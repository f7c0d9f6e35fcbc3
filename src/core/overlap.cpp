#include "core/overlap.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <numeric>

namespace estoc::detail {
namespace {

/// The sums of `step * count` over some terms, with each count anywhere from 0 to its own limit.
class BoundedSums {
 public:
  void add(std::int64_t step, std::int64_t limit) {
    if (step == 0 || limit == 0) return;
    Term* const end = terms_.data() + size_;
    for (Term* term = terms_.data(); term != end; ++term) {
      // A fine term that fills the gaps of a coarse one makes a single term with it, which needs no search.
      const Term fine = term->step < step ? *term : Term{step, limit};
      const Term coarse = term->step < step ? Term{step, limit} : *term;
      if (coarse.step % fine.step != 0 || fine.limit + 1 < coarse.step / fine.step) continue;
      std::move(term + 1, end, term);
      --size_;
      return add(fine.step, fine.limit + coarse.step / fine.step * coarse.limit);
    }
    Term* const place = std::find_if(terms_.data(), end, [&](const Term& term) { return term.step < step; });
    std::move_backward(place, end, end + 1);
    *place = {step, limit};
    ++size_;
  }

  [[nodiscard]] bool may_reach(std::int64_t target) const {
    int budget = 100'000;
    return search(0, target, budget);
  }

 private:
  struct Term {
    std::int64_t step;
    std::int64_t limit;
  };

  // Largest step first: the terms after it can make up so little that few of its counts are worth trying.
  bool search(std::size_t first, std::int64_t target, int& budget) const {
    if (first == size_) return target == 0;
    std::int64_t rest = 0;
    std::int64_t divisor = terms_[first].step;
    for (std::size_t i = first + 1; i < size_; ++i) {
      rest += terms_[i].step * terms_[i].limit;
      divisor = std::gcd(divisor, terms_[i].step);
    }
    if (target < 0 || target % divisor != 0) return false;
    const auto [step, limit] = terms_[first];
    for (std::int64_t count = std::min(limit, target / step); count >= 0 && target - count * step <= rest; --count) {
      if (--budget < 0 || search(first + 1, target - count * step, budget)) return true;
    }
    return false;
  }

  std::array<Term, 2 * Dims::max_rank + 1> terms_{};
  std::size_t size_ = 0;
};

}  // namespace

View in_whole_bytes(const View& view) {
  if (!is_sub_byte(view.dtype())) return view;
  Dims shape = view.shape();
  Dims strides = view.strides();
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (strides[axis] == 1) {
      shape[axis] = (shape[axis] + 1) / 2;
    } else {
      strides[axis] /= 2;
    }
  }
  return {view.data(), DType::u8, shape, strides, view.device()};
}

ByteRange range_of(const View& view) {
  if (is_sub_byte(view.dtype())) return range_of(in_whole_bytes(view));
  const auto start = reinterpret_cast<std::intptr_t>(view.data());
  ByteRange range{start, start + size_of(view.dtype()) - 1};
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t reach = (view.shape()[axis] - 1) * view.strides()[axis] * size_of(view.dtype());
    (reach < 0 ? range.first : range.last) += reach;
  }
  return range;
}

bool overlap(const View& first, const View& second) {
  if (first.empty() || second.empty()) return false;
  if (is_sub_byte(first.dtype())) return overlap(in_whole_bytes(first), second);
  if (is_sub_byte(second.dtype())) return overlap(first, in_whole_bytes(second));
  const ByteRange one = range_of(first);
  const ByteRange other = range_of(second);
  if (one.last < other.first || other.last < one.first) return false;

  // A byte counted up from one view's first equals a byte counted down from the other's last.
  BoundedSums sums;
  for (const View* view : {&first, &second}) {
    const int bytes = size_of(view->dtype());
    sums.add(1, bytes - 1);
    for (int axis = 0; axis < view->rank(); ++axis) {
      if (view->shape()[axis] > 1) sums.add(std::abs(view->strides()[axis]) * bytes, view->shape()[axis] - 1);
    }
  }
  return sums.may_reach(other.last - one.first);
}

bool overlaps_itself(const View& view) {
  if (view.empty()) return false;
  // Two indices first differ on some axis. They meet if the later axes, moving either way, can undo that difference.
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape()[axis] == 1) continue;
    const std::int64_t step = std::abs(view.strides()[axis]);
    BoundedSums sums;
    sums.add(step, view.shape()[axis] - 2);
    std::int64_t reach = 0;
    for (int later = axis + 1; later < view.rank(); ++later) {
      if (view.shape()[later] == 1) continue;
      sums.add(std::abs(view.strides()[later]), 2 * (view.shape()[later] - 1));
      reach += std::abs(view.strides()[later]) * (view.shape()[later] - 1);
    }
    if (reach >= step && sums.may_reach(reach - step)) return true;
  }
  return false;
}

}  // namespace estoc::detail
