#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace estoc::sim::detail {

/// The words of its own stack, which stand for its registers, that a thread has touched since its last wgmma_fence.
class TouchedRegisters {
 public:
  /// Nothing is recorded until a thread's first fence, so kernels without wgmma pay nothing.
  void fence(std::size_t stack_bytes) {
    bits_.resize(stack_bytes / word_bytes / 64);
    if (lowest_ <= highest_) std::fill(&bits_[lowest_], &bits_[highest_] + 1, 0);
    lowest_ = bits_.size();
    highest_ = 0;
  }

  /// Offsets count from the bottom of the stack.
  void touch(std::size_t offset, std::size_t bytes) {
    if (bits_.empty()) return;
    for (std::size_t word = offset / word_bytes; word * word_bytes < offset + bytes; ++word)
      bits_[word / 64] |= bit(word);
    lowest_ = std::min(lowest_, offset / word_bytes / 64);
    highest_ = std::max(highest_, (offset + bytes - 1) / word_bytes / 64);
  }

  [[nodiscard]] bool any(std::size_t offset, std::size_t words) const {
    for (std::size_t word = offset / word_bytes; words-- > 0 && word / 64 < bits_.size(); ++word) {
      if ((bits_[word / 64] & bit(word)) != 0) return true;
    }
    return false;
  }

 private:
  static constexpr std::size_t word_bytes = 4;
  static std::uint64_t bit(std::size_t word) { return std::uint64_t{1} << word % 64; }

  std::vector<std::uint64_t> bits_;
  std::size_t lowest_ = 1;
  std::size_t highest_ = 0;
};

}  // namespace estoc::sim::detail
