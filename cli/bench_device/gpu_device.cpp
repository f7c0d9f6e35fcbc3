#include <algorithm>
#include <chrono>
#include <thread>
#include <type_traits>

#include <estoc/numeric/arithmetic.hpp>

#include "bench_device/bench_device.hpp"
#include "bench_device/gpu_kernels.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, which a later call would otherwise report too.
  fail("CUDA failed while {}: {} ({})", doing, cudaGetErrorString(status), cudaGetErrorName(status));
}

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

Owned<cudaStream_t> make_stream(int index) {
  check(cudaSetDevice(index), "choosing the GPU");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return {stream, cudaStreamDestroy};
}

Owned<cudaEvent_t> make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "creating an event");
  return {event, cudaEventDestroy};
}

Owned<cudaGraphExec_t> capture(cudaStream_t stream, const Work& work, int calls, const bool& hung) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "starting a capture");
  cudaGraph_t graph = nullptr;
  try {
    for (int call = 0; call < calls; ++call) work.call(call % work.copies);
  } catch (...) {
    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
    cudaGetLastError();
    throw;
  }
  check(cudaStreamEndCapture(stream, &graph), "capturing a graph");
  const Owned<cudaGraph_t> captured(graph, cudaGraphDestroy);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0), "instantiating a graph");
  return {executable, [hung = &hung](cudaGraphExec_t done) {
            if (!*hung) cudaGraphExecDestroy(done);  // It might wait for the kernel that hung.
          }};
}

/// Sleeping is too coarse for the pause after a short sample.
void pause_for(Seconds duration) {
  const auto end = Clock::now() + duration;
  if (duration > 2ms) std::this_thread::sleep_for(duration - 1ms);
  while (Clock::now() < end) std::this_thread::yield();
}

/// How long work may take before it counts as hung: far longer than the slowest kernel needs.
Seconds patience_for(double operations) { return 5s + Seconds(operations / 5e11); }

class GpuDevice final : public BenchDevice {
 public:
  explicit GpuDevice(int index)
      : BenchDevice(Device::cuda(index), static_cast<std::size_t>(gpu_info(index).memory_bytes / 24)),
        stream_(make_stream(index)),
        tally_(id(), sizeof(Tally)),
        has_pdl_(gpu_info(index).compute_capability >= 90) {}

  [[nodiscard]] Stream stream() const override { return stream_.get(); }

  void wait() override { check(cudaStreamSynchronize(stream_.get()), "running a kernel"); }

  bool usable() override {
    if (hung_) return false;
    cudaGetLastError();
    return cudaStreamSynchronize(stream_.get()) == cudaSuccess;
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()), "copying memory");
  }

  void copy_to_host(void* to, const void* from, std::size_t bytes) override {
    copy(to, from, bytes);
    wait();
  }

  void poison(void* data, std::size_t bytes) override {
    check(cudaMemsetAsync(data, 0xff, bytes, stream_.get()), "poisoning an output");
  }

  void fill_normal(void* data, DType type, std::int64_t count, std::uint64_t seed, float deviation) override {
    check(launch_fill_normal(stream_.get(), data, type, count, seed, deviation), "generating inputs");
  }

  void row_norms(const OperandMatrix& matrix, double* norms) override {
    check(launch_row_norms(stream_.get(), matrix, norms), "taking norms");
  }

  void fold(const Fold& fold) override { check(launch_fold(stream_.get(), fold), "reducing in FP64"); }

  Tally compare(const Comparison& comparison) override {
    static constexpr Tally nothing_yet;
    copy(tally_.data(), &nothing_yet, sizeof(Tally));
    check(launch_compare(stream_.get(), comparison, static_cast<Tally*>(tally_.data())), "comparing results");
    Tally tally;
    copy_to_host(&tally, tally_.data(), sizeof(Tally));
    return tally;
  }

  Timer timer(const Work& work) override {
    // A first call outside the graph loads the kernel, and lets a library set itself up.
    Seconds once = time_alone(work);
    // A kernel that is far from suiting its problem would make a sweep last minutes, and look as if it had hung.
    constexpr Seconds very_slow = 5ms;
    if (once > very_slow) once = time_alone(work);

    constexpr double largest_cases = 4e11;
    const bool is_large = work.operations >= largest_cases;
    const int calls = once > very_slow && !is_large ? 1 : round_up(is_large ? 4 : 8, work.copies);
    return [this, calls, graph = capture(stream_.get(), work, calls, hung_),
            patience = patience_for(2 * calls * work.operations) + 2 * calls * once] {
      return sample(graph.get(), patience) / calls;
    };
  }

  void launch_nothing() override { check(launch_empty(stream_.get(), has_pdl_), "launching a kernel"); }

  void increment(float* values, int count) override {
    check(launch_increment(stream_.get(), values, count), "launching a kernel");
  }

 private:
  Seconds time_alone(const Work& work) {
    const auto start = Clock::now();
    work.call(0);
    wait_at_most(patience_for(work.operations));
    return Clock::now() - start;
  }

  void wait_at_most(Seconds patience) {
    const auto give_up = Clock::now() + patience;
    cudaError_t status = cudaStreamQuery(stream_.get());
    while (status == cudaErrorNotReady && Clock::now() < give_up) status = cudaStreamQuery(stream_.get());
    cudaGetLastError();  // "Not ready" must not be taken for a later launch's failure.
    hung_ = status == cudaErrorNotReady;
    if (hung_) fail("the kernel hung: it had not finished after {:.0f} s", patience.count());
    check(status, "running a kernel");
  }

  /// The warm replay also hides the launch of the timed one. The pause keeps the chip's power, and so its clock,
  /// steady.
  double sample(cudaGraphExec_t graph, Seconds patience) {
    check(cudaGraphLaunch(graph, stream_.get()), "replaying a graph");
    check(cudaEventRecord(start_.get(), stream_.get()), "recording an event");
    check(cudaGraphLaunch(graph, stream_.get()), "replaying a graph");
    check(cudaEventRecord(stop_.get(), stream_.get()), "recording an event");
    wait_at_most(patience);
    check(cudaEventSynchronize(stop_.get()), "waiting for an event");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "reading a time");
    pause_for(std::min<Seconds>(2 * milliseconds * 1ms, 20ms));
    return 1e3 * milliseconds;
  }

  Owned<cudaStream_t> stream_;
  Owned<cudaEvent_t> start_ = make_event();
  Owned<cudaEvent_t> stop_ = make_event();
  Buffer tally_;
  bool has_pdl_;
  bool hung_ = false;
};

}  // namespace

std::unique_ptr<BenchDevice> make_gpu_device(int index) { return std::make_unique<GpuDevice>(index); }

}  // namespace estoc::cli
