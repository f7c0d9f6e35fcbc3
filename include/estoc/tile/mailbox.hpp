#pragma once

#include <cstdint>

#include <estoc/arch/arch.hpp>

namespace estoc {

/// Lives in shared memory, and passes a sequence of values from one thread to a fixed number of others, each of which
/// takes every value. Both sides number the values from 0, and the sender may run two ahead. A warp that schedules
/// tiles hands them to the rest of its CTA in this way.
template <class T>
class Mailbox {
  static constexpr std::uint32_t slots = 2;

 public:
  /// By one thread, before a block barrier.
  ESTOC_DEVICE void initialize(int readers) {
    ESTOC_UNROLL
    for (std::uint32_t slot = 0; slot < slots; ++slot) {
      arch::barrier_init(posted_[slot], 1);
      arch::barrier_init(taken_[slot], readers);
    }
    arch::fence_barrier_init();
  }

  /// Returns once that value can be posted. If the sender's warp has other lanes, all should wait here first: one lane
  /// that waits while the rest are at a barrier spins, and takes the issue slots of the warps beside it.
  ESTOC_DEVICE void wait_for_room(std::uint32_t number) {
    arch::barrier_wait(taken_[number % slots], number / slots % 2 ^ 1);
  }

  ESTOC_DEVICE void post(std::uint32_t number, const T& value) {
    wait_for_room(number);
    values_[number % slots] = value;
    arch::barrier_arrive(posted_[number % slots]);
  }

  /// Waits for a value, but leaves it to be taken later.
  ESTOC_DEVICE T peek(std::uint32_t number) {
    arch::barrier_wait(posted_[number % slots], number / slots % 2);
    return values_[number % slots];
  }

  ESTOC_DEVICE T take(std::uint32_t number) {
    const T value = peek(number);
    arch::barrier_arrive(taken_[number % slots]);
    return value;
  }

 private:
  arch::Barrier posted_[slots];
  arch::Barrier taken_[slots];
  T values_[slots];
};

}  // namespace estoc
