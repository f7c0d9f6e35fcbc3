// The parts of a narrow weight that are refused, and in what words.
#include "narrow/weights.hpp"
#include "support/errors.hpp"

namespace estoc::test {
namespace {

using enum DType;
constexpr Error::Kind bad_value = Error::Kind::value;
constexpr Error::Kind bad_type = Error::Kind::type;

class BadWeight : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped()) return;
    memory_ = Buffer(device(), 16 * piece_bytes);
  }

  /// Each is apart from the others.
  View any(DType type, const Dims& shape) {
    return {static_cast<std::byte*>(memory_.data()) + piece_bytes * (pieces_++ % 16), type, shape, device()};
  }

  Scaled weight() { return {any(u4, {8, 64}), any(f16, {8, 2}), {1, 32}, {}, any(u8, {8, 2})}; }

  testing::AssertionResult gemm_refuses(const Scaled& given, Error::Kind kind,
                                        std::initializer_list<std::string_view> parts) {
    return throws(kind, parts, [&] { gemm(any(bf16, {2, 64}), given.transposed(), any(f32, {2, 8})); });
  }

  testing::AssertionResult quantize_refuses(const Scaled& given, Error::Kind kind,
                                            std::initializer_list<std::string_view> parts) {
    return throws(kind, parts, [&] { quantize(any(f32, given.data.shape()), given); });
  }

 private:
  static constexpr std::size_t piece_bytes = 4096;
  Buffer memory_;
  std::size_t pieces_ = 0;
};

TEST_F(BadWeight, Zeros) {
  Scaled given = weight();
  given.zeros = any(u8, {8, 3});
  EXPECT_TRUE(gemm_refuses(given, bad_value, {"gemm: b.zeros is 3x8", "the scales' shape, 2x8"}));
  given.zeros = any(f16, {8, 2});
  EXPECT_TRUE(gemm_refuses(given, bad_type, {"b.zeros is f16", "u8, s8, u4 or s4"}));
  given = weight();
  given.data = any(e2m1, {8, 64});
  EXPECT_TRUE(gemm_refuses(given, bad_type, {"b has zeros, but it is e2m1"}));
  EXPECT_TRUE(throws(bad_type, {"b is u4, but 4-bit codes need scales"}, [&] {
    gemm(any(bf16, {2, 64}), any(u4, {64, 8}), any(f32, {2, 8}));
  }));
}

TEST_F(BadWeight, ASliceDoesNotHideWrongBlocks) {
  Scaled given = weight();
  given.block[1] = 64;
  EXPECT_TRUE(throws(bad_value, {"slice: an axis of 64 has 2 scales, but in blocks of 64 it needs 1"},
                     [&] { static_cast<void>(given.slice(1, 0, 32)); }));
}

TEST_F(BadWeight, TensorScale) {
  Scaled given = weight();
  given.tensor_scale = any(f32, {64});
  EXPECT_TRUE(gemm_refuses(given, bad_value, {"b.tensor_scale is 1x64", "one for each matrix, row or column of 64x8"}));
  given.tensor_scale = any(f16, {1});
  EXPECT_TRUE(gemm_refuses(given, bad_type, {"b.tensor_scale is f16"}));
  given.tensor_scale = any(f32, {1, 64});
  EXPECT_TRUE(throws(bad_value, {"prepack: weight.tensor_scale is 1x64", "along K"}, [&] { prepack(given); }));
}

TEST_F(BadWeight, GroupIndex) {
  Scaled given = weight();
  given.group_index = any(s32, {63});
  EXPECT_TRUE(gemm_refuses(given, bad_value, {"b.group_index is 63", "a vector of 64"}));

  Array index(s32, {64});
  index.fill([](Index at) { return at.column == 9 ? 2 : at.column == 20 ? -1 : 0; });
  given.group_index = index.view();
  if (!on_gpu()) {
    EXPECT_TRUE(gemm_refuses(given, bad_value, {"b.group_index[9] is 2", "from 0 to 1"}));
  }
  given.origin = {0, 2};
  EXPECT_TRUE(gemm_refuses(given, bad_value, {"b.origin is (2, 0)", "with group_index"}));
}

TEST_F(BadWeight, AGpuClampsAGroupIndex) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU refuses it";
  Factors factors = narrow_factors(bf16, s4, 32, f32);
  factors.b.scaling->scattered = true;
  GemmCase problem = product_with(factors, 2, 8, 64);
  problem.a.values.fill(1);
  problem.b.values.fill(1);
  problem.b.scales->fill([](Index at) { return at.row == 0 ? 1 : 3; });
  problem.b.group_index->fill([](Index at) { return at.column < 32 ? -1e9 : 1e9; });
  expect_every_kernel_gives(problem, 128);
}

TEST_F(BadWeight, AsAnOutput) {
  Scaled given = weight();
  given.zeros.reset();
  EXPECT_TRUE(quantize_refuses(given, bad_type, {"quantize: out is u4, but unsigned codes need zeros"}));
  given.zeros = View(given.scales.data(), u8, {8, 2}, device());
  EXPECT_TRUE(quantize_refuses(given, bad_value, {"out.scales", "overlaps out.zeros"}));
  given = weight();
  given.tensor_scale = any(f32, {1});
  EXPECT_TRUE(quantize_refuses(given, bad_value, {"tensor_scale", "e4m3 scales and no zeros"}));
  EXPECT_TRUE(quantize_refuses({any(s4, {8, 64}), any(f32, {8, 2}), {1, 33}}, bad_value, {"share a byte"}));
}

TEST_F(BadWeight, ToPrepack) {
  const Scaled given = weight();
  EXPECT_TRUE(throws(bad_value, {"weight.block is 32x1", "[N, K]"}, [&] { prepack(given.transposed()); }));
  EXPECT_TRUE(throws(bad_type, {"a_dtype is f64"}, [&] { prepack(given, {.a_dtype = f64}); }));
  const auto into = [&](void* memory, std::size_t bytes) {
    prepack(given, {.memory = std::span(static_cast<std::byte*>(memory), bytes)});
  };
  EXPECT_TRUE(throws(bad_value, {"memory has 16 bytes, but the weight needs"}, [&] { into(any(u8, {1}).data(), 16); }));
  EXPECT_TRUE(throws(bad_value, {"memory", "overlaps weight.scales"}, [&] { into(given.scales.data(), 2048); }));
}

TEST_F(BadWeight, InABatchOfMoreAxes) {
  const Scaled experts{any(s4, {2, 8, 64}), any(f32, {2, 8, 1}), {1, 64}};
  EXPECT_TRUE(throws(Error::Kind::unsupported, {"b is 2x64x8", "2 or 3 axes"}, [&] {
    gemm(any(bf16, {3, 2, 1, 64}), experts.transposed(), any(f32, {3, 2, 1, 8}));
  }));
}

}  // namespace
}  // namespace estoc::test
