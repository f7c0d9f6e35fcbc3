// Lists whose outputs are the blocks of one matrix, so that their addresses interleave.
#include <vector>

#include "support/errors.hpp"
#include "support/gemm_case.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using ListOfSlices = DeviceTest;

TEST_F(ListOfSlices, ThousandsOfBlocksFillAMatrix) {
  const std::int64_t count = on_gpu() ? 16 : 10'000;
  for (const std::int64_t down : {1, 4}) {
    Array a(DType::f32, {2, 4});
    Array b(DType::f32, {4, 3});
    Array d(DType::f32, {2 * down, 3 * count / down}, unaligned);
    a.fill(1);
    b.fill([](Index index) { return index.column; });
    std::vector<GemmItem> items;
    for (std::int64_t top = 0; top < d.rows(); top += 2) {
      for (std::int64_t left = 0; left < d.columns(); left += 3) {
        items.push_back({a.view(), b.view(), d.view().slice(0, top, top + 2).slice(1, left, left + 3)});
      }
    }
    gemm_list(items);
    EXPECT_TRUE(holds(d, [](Index index) { return 4 * (index.column % 3); }));
  }
}

TEST_F(ListOfSlices, RandomBlocksAreRefusedExactlyWhenTwoMeet) {
  constexpr std::int64_t side = 12;
  Random random(14);
  Array zeros(DType::f32, {side, side});
  zeros.fill(0);
  const Buffer memory(device(), (side + 1) * side * sizeof(float));
  for (int round = 0; round < (on_gpu() ? 20 : 2000); ++round) {
    const auto below = [&](std::int64_t limit) { return random.between(0, limit - 1); };
    // The start moves, so that rows wrap round at every place modulo their pitch.
    const View matrix(static_cast<float*>(memory.data()) + below(side), DType::f32, {side, side}, device());
    std::vector<int> uses(side * side);
    std::vector<GemmItem> items;
    for (int item = 0; item < 5; ++item) {
      const std::int64_t rows = 1 + below(4);
      const std::int64_t columns = 1 + below(4);
      const std::int64_t top = below(side - rows + 1);
      const std::int64_t left = below(side - columns + 1);
      for (std::int64_t i = 0; i < rows * columns; ++i) ++uses[(top + i / columns) * side + left + i % columns];
      items.push_back({zeros.view().slice(0, 0, rows), zeros.view().slice(1, 0, columns),
                       matrix.slice(0, top, top + rows).slice(1, left, left + columns)});
    }
    const bool refused = throws(Error::Kind::value, {"overlap"}, [&] { gemm_list(items); });
    ASSERT_EQ(refused, std::ranges::max(uses) > 1) << "round " << round;
  }
  synchronize(device());
}

}  // namespace
}  // namespace estoc::test
