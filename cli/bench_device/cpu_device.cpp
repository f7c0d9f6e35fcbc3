#include <chrono>
#include <cstring>
#include <ctime>
#include <thread>

#include "bench_device/bench_device.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::int64_t worth_threads = 1 << 20;

/// Thread pools spin for a while after their work. Waiting that out keeps one library's pool off another's cores.
void wait_for_idle_threads() {
  constexpr std::clock_t nearly_nothing = CLOCKS_PER_SEC / 1000;
  const auto give_up = Clock::now() + 1s;
  while (Clock::now() < give_up) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(12ms);  // Longer than a scheduler's tick, when other threads' time is counted.
    if (std::clock() - before < nearly_nothing) return;
  }
}

/// `copy` goes on from where the last sample left it, since a short one would find its own few copies in the caches.
double sample(const Work& work, int& copy) {
  wait_for_idle_threads();
  work.call(0);
  const auto start = Clock::now();
  int calls = 0;
  std::chrono::duration<double, std::micro> elapsed{};
  while (elapsed < 10ms) {
    copy = (copy + 1) % work.copies;
    work.call(copy);
    ++calls;
    elapsed = Clock::now() - start;
  }
  return elapsed.count() / calls;
}

class CpuDevice final : public BenchDevice {
 public:
  CpuDevice() : BenchDevice(Device::cpu(), std::size_t{64} << 20) {}

  [[nodiscard]] Stream stream() const override { return nullptr; }
  void wait() override {}
  bool usable() override { return true; }

  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
  void copy_to_host(void* to, const void* from, std::size_t bytes) override { copy(to, from, bytes); }
  void poison(void* data, std::size_t bytes) override { std::memset(data, 0xff, bytes); }

  void fill_normal(void* data, DType type, std::int64_t count, std::uint64_t seed, float deviation) override {
#pragma omp parallel for if (count > worth_threads)
    for (std::int64_t index = 0; index < count; ++index) write_normal(data, type, index, seed, deviation);
  }

  void row_norms(const OperandMatrix& matrix, double* norms) override {
    for (std::int64_t row = 0; row < matrix.batches * matrix.rows; ++row) {
      const OperandMatrix own = matrix.in_batch(row / matrix.rows);
      const std::int64_t own_row = row % matrix.rows;
      double squares = 0;
      for (std::int64_t column = 0; column < matrix.columns; ++column) squares += std::pow(own(own_row, column), 2);
      norms[row] = std::sqrt(squares);
    }
  }

  void fold(const Fold& fold) override {
#pragma omp parallel for if (fold.kept.size * fold.reduced.size > worth_threads)
    for (std::int64_t part = 0; part < fold.parts(); ++part) fold.gather(part);
    for (std::int64_t output = 0; output < fold.kept.size; ++output) fold.finish(output);
  }

  Tally compare(const Comparison& comparison) override {
    Tally tally;
    for (std::int64_t position = comparison.begin(); position < comparison.end(); ++position) {
      comparison.judge(position, tally);
    }
    return tally;
  }

  Timer timer(const Work& work) override {
    return [work, copy = 0]() mutable { return sample(work, copy); };
  }

  void launch_nothing() override { fail("the CPU has no kernel launch"); }

  void increment(float* values, int count) override {
    for (int index = 0; index < count; ++index) values[index] += 1;
  }
};

}  // namespace

std::unique_ptr<BenchDevice> make_cpu_device() { return std::make_unique<CpuDevice>(); }

}  // namespace estoc::cli
