// `FastDivisor` with its constructor. A kernel that only divides can include numeric/device/fast_divisor.hpp.
#pragma once

#include "estoc/error.hpp"
#include "estoc/numeric/device/fast_divisor.hpp"

namespace estoc {

template <class Word>
constexpr FastDivisor<Word>::FastDivisor(Word divisor) : divisor_(divisor) {
  if (divisor == 0) throw Error(Error::Kind::value, "FastDivisor: the divisor is 0, but it must be at least 1");
  const int ceil_log2 = divisor == 1 ? 0 : floor_log2(divisor - 1) + 1;
  multiplier_ = static_cast<Word>((((Wide{1} << ceil_log2) - divisor) << word_bits) / divisor + 1);
  first_shift_ = min(ceil_log2, 1);
  second_shift_ = ceil_log2 - first_shift_;
}

}  // namespace estoc
