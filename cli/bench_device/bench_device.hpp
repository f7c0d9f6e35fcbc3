// One device as a benchmark uses it: memory, random data, comparison and timing, all done where the operands live.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <estoc/buffer.hpp>
#include <estoc/view.hpp>

#include "bench_device/comparison.hpp"
#include "bench_device/fold.hpp"

namespace estoc::cli {

/// Work to be timed. `call` queues it on the device's stream, for one of `copies` sets of operands.
struct Work {
  std::function<void(int copy)> call;
  int copies = 1;
  double operations = 0;  // Per call.
};

/// Each call takes one sample, in microseconds per call of the work.
using Timer = std::function<double()>;

/// Operations are queued on `stream()` in order. Those that return a result, or write to the host, wait for it.
class BenchDevice {
 public:
  BenchDevice(const BenchDevice&) = delete;
  BenchDevice& operator=(const BenchDevice&) = delete;
  virtual ~BenchDevice() = default;

  [[nodiscard]] Device id() const { return id_; }
  [[nodiscard]] bool on_gpu() const { return id_.kind == Device::Kind::cuda; }
  [[nodiscard]] virtual Stream stream() const = 0;

  /// Memory that lasts until `give_back_all`. It comes from a pool, because allocating on a GPU is slow.
  std::byte* take(std::size_t bytes);
  template <class T>
  T* take_array(std::int64_t count) {
    return reinterpret_cast<T*>(take(static_cast<std::size_t>(count) * sizeof(T)));
  }
  void give_back_all();
  /// A packed copy, in such memory, of packed elements on the host. It waits, so they need not last.
  View upload(const void* elements, DType type, const Dims& shape);

  virtual void wait() = 0;
  /// After a failure, whether the device can do more. A GPU cannot once a kernel has faulted or hung.
  virtual bool usable() = 0;

  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void copy_to_host(void* to, const void* from, std::size_t bytes) = 0;
  /// Sets every bit, which is NaN in every floating-point type.
  virtual void poison(void* data, std::size_t bytes) = 0;
  virtual void fill_normal(void* data, DType type, std::int64_t count, std::uint64_t seed, float deviation) = 0;
  /// The Euclidean norm of each row of each batch.
  virtual void row_norms(const OperandMatrix& matrix, double* norms) = 0;
  virtual void fold(const Fold& fold) = 0;
  virtual Tally compare(const Comparison& comparison) = 0;

  virtual Timer timer(const Work& work) = 0;
  /// Launches a kernel that does nothing, in the way that estoc launches its own.
  virtual void launch_nothing() = 0;
  /// Adds 1 to each value, as a framework's kernel would: with no dependent launch.
  virtual void increment(float* values, int count) = 0;

 protected:
  BenchDevice(Device id, std::size_t least_block_bytes) : id_(id), least_block_bytes_(least_block_bytes) {}

 private:
  Device id_;
  std::vector<Buffer> blocks_;
  std::size_t least_block_bytes_;
  std::size_t used_of_last_block_ = 0;
};

std::unique_ptr<BenchDevice> make_bench_device(Device id);
std::unique_ptr<BenchDevice> make_cpu_device();
std::unique_ptr<BenchDevice> make_gpu_device(int index);

}  // namespace estoc::cli
