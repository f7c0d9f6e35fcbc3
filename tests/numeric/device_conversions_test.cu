// The device computes the same bits as the host: conversions, division, ratios, packing and layouts.
#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <random>
#include <vector>

#include "estoc/layout/swizzle.hpp"
#include "estoc/numeric/fast_divisor.hpp"
#include "estoc/numeric/floats.hpp"
#include "estoc/numeric/packed.hpp"
#include "estoc/numeric/ratio.hpp"

namespace estoc {
namespace {

using Words = std::vector<std::uint64_t>;

constexpr unsigned block_threads = 128;
constexpr unsigned blocks = 8;

template <class Function>
__global__ void apply_in_place(Function function, std::uint64_t* words, std::size_t count) {
  for (std::size_t i = blockIdx.x * block_threads + threadIdx.x; i < count; i += std::size_t{blocks} * block_threads) {
    words[i] = function(words[i]);
  }
}

template <class Function>
void expect_same_as_host(Function function, const Words& inputs) {
  const std::size_t bytes = inputs.size() * sizeof(std::uint64_t);
  void* memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, bytes), cudaSuccess);
  const std::unique_ptr<void, cudaError_t (*)(void*)> owner(memory, cudaFree);
  ASSERT_EQ(cudaMemcpy(memory, inputs.data(), bytes, cudaMemcpyHostToDevice), cudaSuccess);
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(blocks);
  config.blockDim = dim3(block_threads);
  ASSERT_EQ(cudaLaunchKernelEx(&config, apply_in_place<Function>, function, static_cast<std::uint64_t*>(memory),
                               inputs.size()),
            cudaSuccess);
  Words outputs(inputs.size());
  ASSERT_EQ(cudaMemcpy(outputs.data(), memory, bytes, cudaMemcpyDeviceToHost), cudaSuccess);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    ASSERT_EQ(outputs[i], function(inputs[i])) << "input 0x" << std::hex << inputs[i];
  }
}

/// Of every length, so that small numbers are as common as large.
Words random_words() {
  std::mt19937_64 engine(1);
  Words words = {0, 1, UINT32_MAX, UINT64_MAX, UINT64_MAX - 1};
  for (int i = 0; i < 4096; ++i) words.push_back(engine() >> (i % 64));
  return words;
}

/// Every pattern of the top 20 bits, and the patterns on either side. As floats, those are all the values and
/// midpoints of every narrow format, their neighbours, the infinities and many NaNs.
Words edges_of_rounding(int word_bits) {
  Words words;
  for (std::uint64_t top = 0; top < (1U << 20); ++top) {
    const std::uint64_t word = top << (word_bits - 20);
    words.insert(words.end(), {word - 1, word, word + 1});
  }
  return words;
}

ESTOC_HOST_DEVICE float low_float(std::uint64_t word) {
  return __builtin_bit_cast(float, static_cast<std::uint32_t>(word));
}

template <class T>
struct FromFloat {
  ESTOC_HOST_DEVICE std::uint64_t operator()(std::uint64_t word) const {
    std::uint64_t pair = 0;
    if constexpr (bits_of<T> <= 16 && Limits<T>::is_signed) pair = pack_pair<T>(low_float(word), low_float(~word));
    return (pair << 32) | T(low_float(word)).bits;
  }
};

template <class T>
struct FromWide {
  ESTOC_HOST_DEVICE std::uint64_t operator()(std::uint64_t word) const {
    return (std::uint64_t{T(__builtin_bit_cast(double, word)).bits} << 32) | T(static_cast<std::int64_t>(word)).bits;
  }
};

template <class T>
struct ToFloat {
  ESTOC_HOST_DEVICE std::uint64_t operator()(std::uint64_t code) const {
    const T number = T::from_bits(static_cast<typename T::Storage>(code << T::Format::padding_bits));
    PackedArray<T, 3> packed{};
    packed.set(static_cast<int>(code % 3), number);
    return __builtin_bit_cast(std::uint32_t, static_cast<float>(packed.get(static_cast<int>(code % 3))));
  }
};

template <class Word>
struct Divide {
  FastDivisor<Word> divisor;

  ESTOC_HOST_DEVICE std::uint64_t operator()(std::uint64_t word) const {
    const Division<Word> result = divisor.divmod(static_cast<Word>(word));
    return result.quotient ^ (std::uint64_t{result.remainder} << 32);
  }
};

struct Scale {
  ESTOC_HOST_DEVICE std::uint64_t operator()(std::uint64_t word) const {
    return (word * ratio(Constant<6>{}, Constant<8>{})) ^ (word * Ratio<INT64_MAX - 1, INT64_MAX>{});
  }
};

/// A constant layout in the low half of the result, and one made on the device in the high half.
struct Locate {
  ESTOC_HOST_DEVICE std::uint64_t operator()(std::uint64_t word) const {
    constexpr Layout fragment{{{4, 8, 4}, {2, 2, 8}}, {{128, 1, 16}, {64, 8, 512}}};
    constexpr SwizzledLayout owners = compose(SwizzledLayout{{3, 3, 3}, row_major(64, 64)}, fragment);
    const Layout matrix = row_major(8, 4 + word % 5);
    return at<owners>(word % 128, word / 128 % 32) | (matrix(word % 32) << 32);
  }
};

template <class T>
class FormatOnDevice : public testing::Test {};
using Formats = testing::Types<tf32, f16, bf16, e5m2, e4m3, e3m2, e2m3, e2m1, e8m0>;
TYPED_TEST_SUITE(FormatOnDevice, Formats);

TYPED_TEST(FormatOnDevice, RoundsFloats) { expect_same_as_host(FromFloat<TypeParam>{}, edges_of_rounding(32)); }

TYPED_TEST(FormatOnDevice, RoundsDoublesAndIntegers) {
  expect_same_as_host(FromWide<TypeParam>{}, edges_of_rounding(64));
  expect_same_as_host(FromWide<TypeParam>{}, random_words());
}

TYPED_TEST(FormatOnDevice, PacksAndWidensEveryCode) {
  Words codes;
  for (std::uint64_t code = 0; code < (1U << TypeParam::Format::code_bits); ++code) codes.push_back(code);
  expect_same_as_host(ToFloat<TypeParam>{}, codes);
}

TEST(SameOnDevice, FastDivision) {
  for (const std::uint32_t divisor : {1U, 2U, 3U, 7U, 641U, 1U << 31, (1U << 31) + 1, UINT32_MAX}) {
    expect_same_as_host(Divide<std::uint32_t>{FastDivisor<std::uint32_t>(divisor)}, random_words());
  }
  for (const std::uint64_t divisor : Words{1, 2, 7, UINT32_MAX, 1ULL << 63, (1ULL << 63) + 1, UINT64_MAX}) {
    expect_same_as_host(Divide<std::uint64_t>{FastDivisor<std::uint64_t>(divisor)}, random_words());
  }
}

TEST(SameOnDevice, Ratios) { expect_same_as_host(Scale{}, random_words()); }

TEST(SameOnDevice, Layouts) { expect_same_as_host(Locate{}, random_words()); }

}  // namespace
}  // namespace estoc
