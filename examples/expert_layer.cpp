// The experts of a mixture-of-experts layer in block-scaled FP8, as one CUDA graph: quantise the tokens, multiply by
// the gate and up weights with SwiGLU and a fresh FP8 output, then multiply by the down weights. Each expert has a
// fixed capacity, and its count of tokens stays on the GPU, so one graph serves every routing.
#include <cuda_runtime.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include <estoc/estoc.hpp>
#include <estoc/numeric/floats.hpp>
#include <estoc/tile/cuda_check.hpp>

using namespace estoc;

namespace {

constexpr std::int64_t experts = 4;
constexpr std::int64_t capacity = 40;
constexpr std::int64_t hidden = 384;
constexpr std::int64_t intermediate = 256;

const Device gpu = Device::cuda();

/// Elements on the GPU, with a copy on the host. They start with every bit set, which is NaN.
template <class T>
struct Tensor {
  Tensor(DType type, const Dims& shape, const Dims& strides, std::int64_t elements)
      : host(elements), memory(gpu, elements * sizeof(T)), view(memory.data(), type, shape, strides, gpu) {
    clear();
  }
  Tensor(DType type, const Dims& shape)
      : Tensor(type, shape, {shape[1] * shape[2], shape[2], 1}, shape[0] * shape[1] * shape[2]) {}

  void clear() { check_cuda(cudaMemset(memory.data(), 0xFF, memory.size()), "clearing"); }
  void download() { memory.copy_to_host(host.data(), memory.size()); }

  void fill(std::mt19937& random, float deviation) {
    std::normal_distribution<float> normal(0, deviation);
    for (T& value : host) value = T(normal(random));
    memory.copy_from_host(host.data(), memory.size());
  }

  double operator()(std::int64_t expert, std::int64_t row, std::int64_t column) const {
    const Dims& strides = view.strides();
    return static_cast<double>(host[expert * strides[0] + row * strides[1] + column * strides[2]]);
  }

  std::vector<T> host;
  Buffer memory;
  View view;
};

/// A matrix for each expert, in blocks 128 wide, with the scales in the order that a GEMM reads fastest.
struct Fp8Tensor {
  Fp8Tensor(const Dims& shape, std::int64_t block_rows)
      : layout(scale_layout(shape, {block_rows, 128})),
        codes(DType::e4m3, shape),
        scales(DType::f32, layout.shape, layout.strides, layout.elements),
        scaled{codes.view, scales.view, {block_rows, 128}} {}

  void download() {
    codes.download();
    scales.download();
  }

  double operator()(std::int64_t expert, std::int64_t row, std::int64_t column) const {
    return codes(expert, row, column) * scales(expert, row / scaled.block[0], column / 128);
  }

  ScaleLayout layout;
  Tensor<e4m3> codes;
  Tensor<float> scales;
  Scaled scaled;
};

struct Layer {
  // The weights are [experts, outputs, inputs], as checkpoints store them.
  Fp8Tensor gate_up{{experts, 2 * intermediate, hidden}, 128};
  Fp8Tensor down{{experts, hidden, intermediate}, 128};

  Buffer counts{gpu, experts * sizeof(std::int32_t)};
  Tensor<bf16> tokens{DType::bf16, {experts, capacity, hidden}};
  Fp8Tensor quantized{{experts, capacity, hidden}, 1};
  Fp8Tensor activations{{experts, capacity, intermediate}, 1};
  Tensor<bf16> output{DType::bf16, {experts, capacity, hidden}};

  void run(cudaStream_t stream) const {
    const Groups groups = Groups::counts(View(counts.data(), DType::s32, {experts}, gpu), capacity / 2);
    quantize(tokens.view, quantized.scaled, {.stream = stream, .groups = groups});
    grouped_gemm(quantized.scaled, gate_up.scaled.transposed(), activations.scaled, groups,
                 {.activation = Activation::swiglu, .stream = stream, .constant_b = true});
    grouped_gemm(activations.scaled, down.scaled.transposed(), output.view, groups,
                 {.stream = stream, .constant_b = true});
  }
};

// The rest makes up weights and tokens, and checks each step against FP64 arithmetic on that step's inputs.

void make_up_weights(Fp8Tensor& weights, std::mt19937& random) {
  Tensor<float> wide(DType::f32, weights.codes.view.shape());
  wide.fill(random, 0.05F);
  quantize(wide.view, weights.scaled);
  weights.download();
}

struct Estimate {
  double value = 0;
  double error = 0;
};

/// An FP8 tensor core cuts each term to 13 bits of the largest near it, which here is under 16 times the mean.
Estimate dot(const Fp8Tensor& x, const Fp8Tensor& weights, std::int64_t expert, std::int64_t row, std::int64_t column) {
  Estimate sum;
  for (std::int64_t k = 0; k < x.codes.view.shape()[2]; ++k) {
    const double term = x(expert, row, k) * weights(expert, column, k);
    sum.value += term;
    sum.error += std::abs(term) * 0x1p-9;
  }
  return sum;
}

void expect(const char* name, double actual, Estimate right, double rounding) {
  if (std::abs(actual - right.value) <= right.error + rounding) return;
  throw std::runtime_error(std::string(name) + " is " + std::to_string(actual) + ", not " +
                           std::to_string(right.value));
}

/// Half a step of e4m3, which has three bits of mantissa and a least step of 2^-9.
void expect_fp8(const char* name, const Fp8Tensor& actual, std::int64_t expert, std::int64_t row, std::int64_t column,
                Estimate right) {
  const double value = actual(expert, row, column);
  expect(name, value, right, std::abs(value) * 0x1p-4 + actual.scales(expert, row, column / 128) * 0x1p-10);
}

void check_token(const Layer& layer, std::int64_t expert, std::int64_t row) {
  for (std::int64_t column = 0; column < intermediate; ++column) {
    const Estimate gate = dot(layer.quantized, layer.gate_up, expert, row, column);
    const Estimate up = dot(layer.quantized, layer.gate_up, expert, row, intermediate + column);
    const double silu = gate.value / (1 + std::exp(-gate.value));
    // SiLU is nowhere steeper than 1.1.
    const double error = 1.1 * gate.error * (std::abs(up.value) + up.error) + std::abs(silu) * up.error;
    expect_fp8("an activation", layer.activations, expert, row, column, {silu * up.value, error});
  }
  for (std::int64_t column = 0; column < hidden; ++column) {
    expect_fp8("a quantised token", layer.quantized, expert, row, column, {layer.tokens(expert, row, column), 1e-6});
    const double output = layer.output(expert, row, column);
    expect("an output", output, dot(layer.activations, layer.down, expert, row, column), std::abs(output) * 0x1p-8);
  }
}

void check(Layer& layer, const std::vector<std::int32_t>& counts) {
  layer.quantized.download();
  layer.activations.download();
  layer.output.download();
  for (std::int64_t expert = 0; expert < experts; ++expert) {
    for (std::int64_t row = 0; row < counts[expert]; ++row) check_token(layer, expert, row);
    for (std::int64_t i = counts[expert] * hidden; i < capacity * hidden; ++i) {
      if (layer.output.host[expert * capacity * hidden + i].bits != 0xFFFF)
        throw std::runtime_error("an unused row was written");
    }
    std::printf("%d ", counts[expert]);
  }
  std::puts("tokens: every element is right");
}

void run_example() {
  std::mt19937 random(1);
  Layer layer;
  make_up_weights(layer.gate_up, random);
  make_up_weights(layer.down, random);

  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check_cuda(cudaStreamCreate(&stream), "creating a stream");
  check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "starting the capture");
  layer.run(stream);
  check_cuda(cudaStreamEndCapture(stream, &graph), "ending the capture");
  check_cuda(cudaGraphInstantiate(&executable, graph, 0), "instantiating the graph");

  for (const std::vector<std::int32_t>& counts : {std::vector{3, 0, 40, 17}, {0, 0, 0, 0}, {1, 33, 0, 2}}) {
    layer.tokens.fill(random, 1);
    layer.output.clear();
    layer.counts.copy_from_host(counts.data(), layer.counts.size());
    check_cuda(cudaGraphLaunch(executable, stream), "replaying the graph");
    synchronize(gpu, stream);
    check(layer, counts);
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
