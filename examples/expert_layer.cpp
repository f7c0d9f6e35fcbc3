// The experts of a mixture-of-experts layer in block-scaled FP8, as one CUDA graph. The tokens' choices stay on the
// GPU, so the one graph serves every routing.
#include <cuda_runtime.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <stdexcept>
#include <vector>

#include <estoc/estoc.hpp>
#include <estoc/numeric/floats.hpp>
#include <estoc/tile/cuda_check.hpp>

using namespace estoc;

namespace {

constexpr int tokens = 12;
constexpr int experts = 4;
constexpr int k = 2;
constexpr int hidden = 384;
constexpr int inner = 256;

const Device gpu = Device::cuda();
std::mt19937 engine(1);

/// Packed elements on the GPU, with a copy on the host.
template <class T>
struct Tensor {
  Tensor(DType type, const Dims& shape)
      : host(shape[0] * shape[1] * (shape.size() == 3 ? shape[2] : 1)),
        memory(gpu, host.size() * sizeof(T)),
        view(memory.data(), type, shape, gpu) {}

  template <class Distribution>
  void fill(Distribution distribution) {
    for (T& value : host) value = T(distribution(engine));
    memory.copy_from_host(host.data(), memory.size());
  }

  std::vector<T> host;
  Buffer memory;
  View view;
};

/// Made-up weights, [experts, outputs, inputs] as checkpoints store them, quantised in blocks of 128x128.
struct Weights {
  Weights(int outputs, int inputs)
      : wide(DType::f32, {experts, outputs, inputs}),
        codes(DType::e4m3, wide.view.shape()),
        scales(DType::f32, {experts, outputs / 128, inputs / 128}),
        scaled{codes.view, scales.view, {128, 128}} {
    wide.fill(std::normal_distribution<float>(0, 0.05F));
    quantize(wide.view, scaled);
  }

  /// One expert's unquantised product, on the host.
  [[nodiscard]] std::vector<double> times(int expert, const std::vector<double>& input) const {
    std::vector<double> output(wide.view.shape()[1]);
    const float* weight = &wide.host[expert * output.size() * input.size()];
    for (double& sum : output) {
      for (const double value : input) sum += value * *weight++;
    }
    return output;
  }

  Tensor<float> wide;
  Tensor<e4m3> codes;
  Tensor<float> scales;
  Scaled scaled;
};

struct Layer {
  Weights gate_up{2 * inner, hidden};
  Weights down{hidden, inner};
  Tensor<bf16> x{DType::bf16, {tokens, hidden}};
  Tensor<std::int32_t> ids{DType::s32, {tokens, k}};
  Tensor<float> weights{DType::f32, {tokens, k}};
  Tensor<bf16> y{DType::bf16, {tokens, hidden}};

  /// With FP8 weights, it quantises the tokens and the activations as it goes.
  void run(cudaStream_t stream) const {
    moe(x.view, gate_up.scaled, down.scaled, ids.view, weights.view, y.view, {.stream = stream});
  }

  /// The same, unquantised and on the host.
  [[nodiscard]] std::vector<double> exact_output(int token) const {
    const std::vector<double> input(&x.host[token * hidden], &x.host[token * hidden] + hidden);
    std::vector<double> sum(hidden);
    for (int slot = token * k; slot < (token + 1) * k; ++slot) {
      if (ids.host[slot] < 0) continue;
      std::vector<double> values = gate_up.times(ids.host[slot], input);
      for (int i = 0; i < inner; ++i) values[i] *= values[inner + i] / (1 + std::exp(-values[i]));
      values.resize(inner);
      values = down.times(ids.host[slot], values);
      for (int i = 0; i < hidden; ++i) sum[i] += weights.host[slot] * values[i];
    }
    return sum;
  }
};

/// Each of the four roundings to e4m3 is off by 3% on average, and the first two count twice.
void check(Layer& layer) {
  layer.y.memory.copy_to_host(layer.y.host.data(), layer.y.memory.size());
  for (int token = 0; token < tokens; ++token) {
    const bf16* actual = &layer.y.host[token * hidden];
    double error = 0;
    double norm = 0;
    for (const double right : layer.exact_output(token)) {
      error = std::hypot(error, static_cast<double>(*actual++) - right);
      norm = std::hypot(norm, right);
    }
    if (!(error <= 0.1 * norm)) throw std::runtime_error("a token is over 10% from the unquantised layer's");
  }
  std::puts("every token is right");
}

void run_example() {
  Layer layer;
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check_cuda(cudaStreamCreate(&stream), "creating a stream");
  check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "starting the capture");
  layer.run(stream);
  check_cuda(cudaStreamEndCapture(stream, &graph), "ending the capture");
  check_cuda(cudaGraphInstantiate(&executable, graph, 0), "instantiating the graph");

  for (int step = 0; step < 3; ++step) {
    layer.x.fill(std::normal_distribution<float>());
    layer.ids.fill(std::uniform_int_distribution(-1, experts - 1));  // -1 leaves a slot empty.
    layer.weights.fill(std::uniform_real_distribution<float>());
    check_cuda(cudaGraphLaunch(executable, stream), "replaying the graph");
    synchronize(gpu, stream);
    check(layer);
  }
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

}  // namespace

int main() {
  if (gpu_count() == 0) {
    std::puts("skipped: there is no GPU");
    return 77;
  }
  try {
    run_example();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
