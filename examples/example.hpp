// What the examples share: matrices to work on, a check of every element, timing, and the command line.
#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <stdexcept>
#include <string>
#include <vector>

#include <estoc/tile/cuda_check.hpp>
#include <estoc/tile/global_matrix.hpp>

namespace example {

/// The right value of an element, and how far from it a result may be.
struct Expected {
  double value = 0;
  double bound = 0;
};

/// A row-major matrix on the device, with a copy on the host. It starts as NaN, as do the guard bands all round it.
template <class T>
class Matrix {
 public:
  /// Rows start a multiple of `alignment` elements apart, and `gap` more.
  Matrix(std::int64_t rows, std::int64_t columns, int alignment = 16 / sizeof(T), int gap = 0)
      : rows_(rows),
        columns_(columns),
        stride_(estoc::round_up(columns, alignment) + gap),
        host_(rows * stride_ + 2 * guard) {
    std::memset(static_cast<void*>(host_.data()), 0xFF, bytes());
    estoc::check_cuda(cudaMalloc(&device_, bytes()), "allocating a matrix");
    upload();
  }
  Matrix(const Matrix&) = delete;
  Matrix& operator=(const Matrix&) = delete;
  ~Matrix() { cudaFree(device_); }

  [[nodiscard]] estoc::GlobalMatrix<T> view() const { return {device_ + guard, rows_, columns_, stride_}; }
  [[nodiscard]] double operator()(std::int64_t row, std::int64_t column) const {
    return static_cast<double>(host_[guard + row * stride_ + column]);
  }

  /// With normal values, of mean 0.
  void fill(std::uint64_t seed, float deviation = 1) {
    const auto uniform = [&] {
      seed = seed * 6364136223846793005U + 1442695040888963407U;
      return static_cast<float>((seed >> 40) + 1) / (1 << 24);
    };
    for (std::int64_t row = 0; row < rows_; ++row) {
      for (std::int64_t column = 0; column < columns_; ++column) {
        const float radius = deviation * std::sqrt(-2 * std::log(uniform()));
        host_[guard + row * stride_ + column] = static_cast<T>(radius * std::cos(6.2831853F * uniform()));
      }
    }
    upload();
  }

  /// Throws unless the device's copy matches `expected(row, column)`, and its guard bands are untouched.
  /// A large matrix may be checked at `every` few elements.
  template <class Function>
  void check(Function expected, int every = 1) {
    estoc::check_cuda(cudaMemcpy(host_.data(), device_, bytes(), cudaMemcpyDeviceToHost), "running the kernel");
    const std::string name = std::to_string(rows_) + "x" + std::to_string(columns_) + " result";
    for (std::int64_t index = 0; index < rows_ * columns_; index += every) {
      const double value = (*this)(index / columns_, index % columns_);
      const Expected right = expected(index / columns_, index % columns_);
      if (std::fabs(value - right.value) <= right.bound) continue;
      throw std::runtime_error(name + ": element (" + std::to_string(index / columns_) + "," +
                               std::to_string(index % columns_) + ") is " + std::to_string(value) + ", not " +
                               std::to_string(right.value));
    }
    for (std::int64_t index = -guard; index < rows_ * stride_ + guard; ++index) {
      const bool is_inside = index >= 0 && index < rows_ * stride_ && index % stride_ < columns_;
      if (is_inside || is_poison(&host_[guard + index])) continue;
      throw std::runtime_error(name + ": offset " + std::to_string(index) + " lies outside it, but was written");
    }
    std::printf("%s: %s is right\n", name.c_str(), every == 1 ? "every element" : "a sample");
  }

 private:
  static constexpr std::int64_t guard = 1024;

  static bool is_poison(const void* element) {
    const std::int64_t poison = -1;
    return std::memcmp(element, &poison, sizeof(T)) == 0;
  }

  [[nodiscard]] std::size_t bytes() const { return host_.size() * sizeof(T); }
  void upload() {
    estoc::check_cuda(cudaMemcpy(device_, host_.data(), bytes(), cudaMemcpyHostToDevice), "copying a matrix");
  }

  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t stride_;
  std::vector<T> host_;
  T* device_ = nullptr;
};

#if defined(ESTOC_SIMULATOR)
/// The simulator has no clock, and `run` refuses to benchmark on it.
inline constexpr bool can_time = false;

template <class Call>
std::vector<double> microseconds(int /*variants*/, int /*calls*/, Call /*call*/) {
  throw std::runtime_error("the simulator has no clock");
}
#else
inline constexpr bool can_time = true;

/// The time of one `call(variant, turn, stream)`, for each variant: the median of 9 interleaved samples. A sample
/// replays a graph of `calls` turns once to warm up and once between events, then rests so that the clock stays level.
template <class Call>
std::vector<double> microseconds(int variants, int calls, Call call) {
  const auto check = [](cudaError_t status) { estoc::check_cuda(status, "timing"); };
  constexpr int samples = 9;
  cudaStream_t stream = nullptr;
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));

  std::vector<cudaGraphExec_t> replays(variants);
  for (int variant = 0; variant < variants; ++variant) {
    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    for (int turn = 0; turn < calls; ++turn) call(variant, turn, stream);
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&replays[variant], graph));
    check(cudaGraphDestroy(graph));
  }

  std::vector<double> sorted(variants * samples);
  for (int sample = 0; sample < samples; ++sample) {
    for (int variant = 0; variant < variants; ++variant) {
      check(cudaGraphLaunch(replays[variant], stream));
      check(cudaEventRecord(start, stream));
      check(cudaGraphLaunch(replays[variant], stream));
      check(cudaEventRecord(stop, stream));
      check(cudaEventSynchronize(stop));
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, start, stop));
      const timespec rest{0, static_cast<long>(estoc::min(2 * milliseconds, 20) * 1e6)};
      nanosleep(&rest, nullptr);

      double* times = &sorted[variant * samples];
      const double time = 1000.0 * milliseconds / calls;
      int place = sample;
      for (; place > 0 && times[place - 1] > time; --place) times[place] = times[place - 1];
      times[place] = time;
    }
  }

  std::vector<double> medians(variants);
  for (int variant = 0; variant < variants; ++variant) {
    medians[variant] = sorted[variant * samples + samples / 2];
    check(cudaGraphExecDestroy(replays[variant]));
  }
  check(cudaEventDestroy(start));
  check(cudaEventDestroy(stop));
  check(cudaStreamDestroy(stream));
  return medians;
}
#endif

/// Runs `check`, and with --bench then `bench`. Returns the exit status: 77 means that there is no Hopper GPU.
template <class Check, class Bench>
int run(int argc, char** argv, Check check, Bench bench, const char* usage = "--bench") {
  const bool wants_bench = argc == 2 && std::strcmp(argv[1], "--bench") == 0;
  if (argc > (wants_bench && can_time ? 2 : 1)) {
    std::fprintf(stderr, "usage: %s [%s]\n--bench needs a GPU, not the simulator\n", argv[0], usage);
    return 2;
  }
  int major = 0;
  if (cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0) != cudaSuccess || major != 9) {
    std::puts("skipped: there is no Hopper GPU");
    return 77;
  }
  try {
    check();
    if (wants_bench) bench();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
  return 0;
}

}  // namespace example
