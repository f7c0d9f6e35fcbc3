// 2:4 compression. The GEMM's tests check its products on every kernel.
#include <cmath>

#include "narrow/weights.hpp"
#include "support/errors.hpp"

namespace estoc::test {
namespace {

using enum DType;
using Sparsify = DeviceTest;

TEST_F(Sparsify, AWeightThatIsNoWholeTileDeepTakesItsBias) {
  Array x(bf16, {3, 160});
  Array weight(bf16, {64, 160});
  Array bias(f32, {64});
  Array y(f32, {3, 64});
  x.fill(1);
  weight.fill([](Index at) { return at.column % 4 == 0 || at.column % 4 == 3 ? 1 : 0; });
  bias.fill([](Index at) { return at.column; });
  gemm(x.view(), sparsify(weight.view()).transposed(), y.view(), {.bias = bias.view()});
  EXPECT_TRUE(holds(y, [](Index at) { return 80 + at.column; }));
}

TEST_F(Sparsify, PruningKeepsTheLargestTwoAndTheEarlierOfEquals) {
  const std::vector<double> given{1, -4, 3, 2, 2, -2, 2, 2, 0, 0, 0, -128, 1, 2, 3};
  const std::vector<double> kept{0, -4, 3, 0, 2, -2, 0, 0, 0, 0, 0, -128, 0, 2, 3};
  for (const DType type : {f16, bf16, e4m3, s8}) {
    Array weight(type, {1, 15});
    Array identity(type, {15, 15});
    Array y(type == s8 ? s32 : f32, {1, 15});
    weight.fill([&](Index at) { return given[at.column]; });
    identity.fill([](Index at) { return at.row == at.column ? 1 : 0; });
    const Prepacked pruned = sparsify(weight.view(), {.prune = true});
    gemm(identity.view(), pruned.transposed(), y.view().transposed());
    EXPECT_TRUE(holds(y, [&](Index at) { return kept[at.column]; })) << name_of(type);
    y.poison();
    gemm(pruned, identity.view(), y.view());
    EXPECT_TRUE(holds(y, [&](Index at) { return kept[at.column]; })) << name_of(type) << " as A";
  }
}

TEST_F(Sparsify, PruningKeepsNan) {
  Array weight(f16, {1, 4});
  Array x(f16, {1, 4});
  Array y(f32, {1, 1});
  weight.fill([](Index at) { return at.column == 3 ? NAN : 9; });
  x.fill(1);
  gemm(x.view(), sparsify(weight.view(), {.prune = true}).transposed(), y.view());
  EXPECT_TRUE(holds(y, NAN));
}

TEST_F(Sparsify, NamesTheFirstFourThatIsNotSparseAndWritesNothing) {
  Array weight(bf16, {2, 5, 70});
  weight.fill([](Index at) {
    return at.batch == 1 && at.row >= 3 && at.column > 36 ? 1 : at.column % 2 == 0 ? -0.0 : 0.0;
  });
  const std::size_t bytes = sparsified_bytes(weight.view());
  Array memory(u8, {static_cast<std::int64_t>(bytes)});
  const SparsifyOptions options{.memory = std::span(static_cast<std::byte*>(memory.view().data()), bytes)};
  EXPECT_TRUE(throws(Error::Kind::value, {"sparsify: weight[1, 3, 36:40] has more than two"},
                     [&] { sparsify(weight.view(), options); }));
  EXPECT_TRUE(holds_within(memory, [](Index /*at*/) { return unwritten; }));
}

TEST_F(Sparsify, TakesHalfOfTheValuesAndABitForEach) {
  const Array weight(bf16, {64, 256});
  EXPECT_EQ(sparsified_bytes(weight.view()), 64U * 256 * 9 / 8);
}

TEST_F(Sparsify, RefusesWhatItHasNoFormFor) {
  const Array wide(f32, {4, 8});
  EXPECT_TRUE(throws(Error::Kind::type, {"weight is f32", "f16, bf16, e4m3 or s8"}, [&] { sparsify(wide.view()); }));
  const Factor blockwise(blockwise_factors().a, {4, 256}, device());
  EXPECT_TRUE(throws(Error::Kind::value, {"weight is 4x256 in 1x128 blocks", "do not change along K"},
                     [&] { sparsify(blockwise.operand()); }));
  const Array square(f16, {8, 8});
  const Array y(f32, {8, 8});
  const Prepacked sparse = sparsify(square.view(), {.prune = true});
  EXPECT_TRUE(throws(Error::Kind::unsupported, {"both sparse"}, [&] { gemm(sparse, sparse.transposed(), y.view()); }));
  EXPECT_TRUE(throws(Error::Kind::value, {"d is prepacked"}, [&] { gemm(square.view(), square.view(), sparse); }));
}

}  // namespace
}  // namespace estoc::test
