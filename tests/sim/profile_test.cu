// Accesses whose bank conflicts and sectors can be counted by hand.
#include <estoc/sim/profile.hpp>

#include "sim/faults.hpp"

namespace estoc::test {
namespace {

struct alignas(16) Banks {
  float words[32 * 32 * 4];
};

template <class T>
__global__ void move_by_stride(const float* in, float* out, std::size_t stride) {
  T* const shared = reinterpret_cast<T*>(arch::shared_memory<Banks>().words);
  if (stride != 0 || threadIdx.x == 0)
    shared[threadIdx.x * stride] = reinterpret_cast<const T*>(in)[threadIdx.x * stride];
  __syncwarp();
  reinterpret_cast<T*>(out)[threadIdx.x] = shared[threadIdx.x * stride];
}
constexpr int line_of_last_move = __LINE__ - 2;

class Profile : public testing::Test {
 protected:
  template <class T>
  void expect(std::size_t stride, int conflicts, int sectors) const {
    SCOPED_TRACE(testing::Message() << sizeof(T) << " bytes with a stride of " << stride);
    const sim::Profile profile;
    run(move_by_stride<T>, {.grid = 3, .shared_bytes = sizeof(Banks)}, in.data(), out.data(), stride);
    const sim::MemoryCounts total = profile.total();
    for (const sim::MemoryCounts::Shared& shared : {total.shared_loads, total.shared_stores}) {
      EXPECT_EQ(shared.requests, 3);
      EXPECT_EQ(shared.bank_conflicts, 3 * conflicts);
    }
    EXPECT_EQ(total.global_loads.requests, 3);
    EXPECT_EQ(total.global_loads.sectors, 3 * sectors);
    EXPECT_EQ(total.global_stores.sectors, 3 * sizeof(T));
  }

  DeviceArray<float> in{std::vector<float>(sizeof(Banks) / sizeof(float))};
  DeviceArray<float> out{std::vector<float>(128)};
};

TEST_F(Profile, CountsConflictsAndSectorsAtEachWidth) {
  expect<float>(0, 0, 1);
  expect<float>(1, 0, 4);
  expect<float>(2, 1, 8);
  expect<float>(32, 31, 32);
  expect<float>(33, 0, 32);
  expect<std::uint8_t>(1, 0, 1);
  expect<std::uint8_t>(8, 1, 8);
  expect<float2>(1, 0, 8);
  expect<float2>(2, 2, 16);
  expect<float4>(1, 0, 16);
  expect<float4>(8, 28, 32);
}

TEST_F(Profile, GivesEachLineItsOwn) {
  const sim::Profile profile;
  EXPECT_THROW(sim::Profile(), std::logic_error);
  EXPECT_THAT(profile.table(), testing::HasSubstr("estoc_instrument"));
  run(move_by_stride<float>, {.shared_bytes = sizeof(Banks)}, in.data(), out.data(), 4);
  const std::vector<sim::LineProfile> lines = profile.lines();
  ASSERT_EQ(lines.size(), 2);
  EXPECT_EQ(lines[0].global_loads.sectors, 16);
  EXPECT_EQ(lines[0].shared_loads.requests, 0);
  EXPECT_EQ(lines[1].file, __FILE__);
  EXPECT_EQ(lines[1].line, line_of_last_move);
  EXPECT_EQ(lines[1].shared_loads.bank_conflicts, 3);
  EXPECT_THAT(profile.table(), testing::ContainsRegex(" 1 +3 +1 +3 +1 +16 +1 +4  total"));
}

__global__ void copy_then_load_matrices(const float* in, std::size_t pitch) {
  float* const row = arch::shared_memory<Banks>().words + threadIdx.x * pitch;
  for (int round = 0; round < 2; ++round) {
    arch::copy_async<16>(row, in + std::size_t{4} * threadIdx.x);
    arch::copy_async_commit();
    arch::copy_async_wait<0>();
    std::uint32_t matrices[4];
    arch::load_matrices(matrices, row);
  }
}

TEST_F(Profile, CountsCopiesAndMatrices) {
  for (const auto& [pitch, conflicts] : {std::pair{32, 28}, {36, 0}}) {
    const sim::Profile profile;
    run(copy_then_load_matrices, {.shared_bytes = sizeof(Banks)}, in.data(), pitch);
    EXPECT_EQ(profile.total().shared_stores.bank_conflicts, 2 * conflicts);
    EXPECT_EQ(profile.total().shared_loads.bank_conflicts, 2 * conflicts);
    EXPECT_EQ(profile.total().global_loads.sectors, 2 * 16);
  }
}

/// Lane t sits out the first t turns, and in each turn all that store do so to one bank.
__global__ void fill_triangle(const float* in, unsigned turns, bool meets) {
  float* const row = arch::shared_memory<Banks>().words + std::size_t{32} * threadIdx.x;
  const float value = in[threadIdx.x];
  for (unsigned turn = 0; turn < turns; ++turn) {
    if (turn >= threadIdx.x) row[turn] = value;
    if (meets) __syncwarp();
  }
}

TEST_F(Profile, MarksALineWhoseLanesSkipTurns) {
  const sim::Profile profile;
  run(fill_triangle, {.shared_bytes = sizeof(Banks)}, in.data(), 32, false);
  for (const sim::LineProfile& line : profile.lines())
    EXPECT_EQ(line.has_uneven_lanes, line.shared_stores.requests > 0);
  EXPECT_THAT(profile.table(), testing::ContainsRegex(":[0-9]+ \\*\n.*total \\*\n\\* Lanes made unequal"));
}

TEST_F(Profile, IsExactIfTheLanesMeetAfterEachTurn) {
  const sim::Profile profile;
  run(fill_triangle, {.shared_bytes = sizeof(Banks)}, in.data(), 32, true);
  EXPECT_EQ(profile.total().shared_stores.requests, 32);
  EXPECT_EQ(profile.total().shared_stores.bank_conflicts, 496);
  EXPECT_FALSE(profile.total().has_uneven_lanes);
}

}  // namespace
}  // namespace estoc::test
