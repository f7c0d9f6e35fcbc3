#include <algorithm>
#include <bit>
#include <cmath>

#include <estoc/numeric/arithmetic.hpp>

#include "arch/harness.hpp"

namespace estoc::test {
namespace {

using Element = std::uint16_t;
constexpr Element untouched = 0xFFFF;

// Rows and batches have padding after them, which no copy may touch. Rows end inside a 16-byte chunk.
constexpr int columns = 101;
constexpr int rows = 21;
constexpr int batches = 3;
constexpr int row_pitch = 112;
constexpr int batch_pitch = 23 * row_pitch;

constexpr int box_rows = 16;
constexpr int box_batches = 2;

struct Storage {
  Element tile[64 * box_rows * box_batches];
  arch::Barrier landed;
};

struct Box {
  int swizzle_bytes;
  arch::BoxOrigin at;

  [[nodiscard]] int width() const { return swizzle_bytes == 0 ? 24 : swizzle_bytes / 2; }
  [[nodiscard]] int size() const { return width() * box_rows * box_batches; }
  [[nodiscard]] int shared_index(int i) const { return swizzle(2 * i, swizzle_bytes) / 2; }

  /// -1 outside the tensor.
  [[nodiscard]] int global_index(int i, int row_length = columns) const {
    const int column = at.column + i % width();
    const int row = at.row + i / width() % box_rows;
    const int batch = at.batch + i / width() / box_rows;
    const bool inside = column >= 0 && column < row_length && row >= 0 && row < rows && batch >= 0 && batch < batches;
    return inside ? batch * batch_pitch + row * row_pitch + column : -1;
  }

  [[nodiscard]] MapSpec spec(Element* base, cuuint32_t batches_in_box = box_batches) const {
    return {.base = base,
            .extents = {columns, rows, batches},
            .strides = {sizeof(Element) * row_pitch, sizeof(Element) * batch_pitch},
            .box = {static_cast<cuuint32_t>(width()), box_rows, batches_in_box},
            .swizzle_bytes = swizzle_bytes};
  }

  /// What a load of `numbered` leaves in shared memory.
  [[nodiscard]] std::vector<Element> loaded() const {
    std::vector<Element> tile(size());
    for (int i = 0; i < size(); ++i) tile[shared_index(i)] = static_cast<Element>(global_index(i) + 1);
    return tile;
  }
};

std::vector<Element> numbered() {
  return tabulate<Element>(batches * batch_pitch, [](int i) { return i + 1; });
}

ESTOC_DEVICE void copy_out(const Storage& storage, int size, Element* out) {
  for (int i = static_cast<int>(threadIdx.x); i < size; i += 32) out[blockIdx.x * size + i] = storage.tile[i];
}

ESTOC_DEVICE void load_box(const arch::TensorMap& map, arch::BoxOrigin at, int size, arch::Eviction eviction,
                           Element* out) {
  auto& storage = arch::shared_memory<Storage>();
  set_up(storage.landed, 1);
  if (arch::elect_one()) {
    arch::prefetch_tensor_map(map);
    arch::tma_prefetch(map, at);
    arch::barrier_arrive_expecting(storage.landed, 2 * size);
    arch::tma_load(storage.tile, map, at, storage.landed, eviction);
  }
  arch::barrier_wait(storage.landed, 0);
  copy_out(storage, size, out);
}

__global__ void load(const __grid_constant__ arch::TensorMap map, arch::BoxOrigin at, int size, arch::Eviction eviction,
                     Element* out) {
  load_box(map, at, size, eviction, out);
}

void expect_load(arch::BoxOrigin at, arch::Eviction eviction = arch::Eviction::normal) {
  const DeviceArray<Element> tensor(numbered());
  for (const int swizzle_bytes : {0, 32, 64, 128}) {
    const Box box{swizzle_bytes, at};
    const DeviceArray<Element> out(box.size());
    run(load, {.shared_bytes = sizeof(Storage)}, encode(box.spec(tensor.data())), at, box.size(), eviction, out.data());
    EXPECT_EQ(out.read(), box.loaded()) << "swizzle " << swizzle_bytes;
  }
}

TEST(TmaLoad, SwizzlesABox) { expect_load({8, 3, 1}); }
TEST(TmaLoad, FillsWithZerosPastEachEnd) { expect_load({88, 10, 2}); }
TEST(TmaLoad, FillsWithZerosBeforeEachStart) { expect_load({-8, -5, -1}); }
TEST(TmaLoad, CountsABoxThatIsWhollyOutside) { expect_load({0, 400, 0}); }

TEST(TmaLoad, TakesEvictionHints) {
  expect_load({}, arch::Eviction::first);
  expect_load({}, arch::Eviction::last);
}

/// Nearly all the 32,764 bytes that a kernel's parameters can take.
struct ManyMaps {
  arch::TensorMap maps[254];
};

__global__ void load_with_one_of(const __grid_constant__ ManyMaps many, int index, int size, Element* out) {
  load_box(many.maps[index], {}, size, arch::Eviction::normal, out);
}

TEST(TmaLoad, FindsItsMapInALargeParameter) {
  const DeviceArray<Element> tensor(numbered());
  const Box box{128, {}};
  ManyMaps many{};
  many.maps[253] = encode(box.spec(tensor.data()));
  const DeviceArray<Element> out(box.size());
  run(load_with_one_of, {.shared_bytes = sizeof(Storage)}, many, 253, box.size(), out.data());
  EXPECT_EQ(out.read(), box.loaded());
}

/// With equal strides, the batch slides a window of rows along the matrix. A box that starts above the window then ends
/// at any row, which is chosen on the GPU.
TEST(TmaLoad, ClipsAtAnyRowThroughAWindowThatSlides) {
  constexpr cuuint64_t row_bytes = sizeof(Element) * row_pitch;
  const DeviceArray<Element> tensor(numbered());
  const MapSpec spec{.base = tensor.data(),
                     .extents = {columns, box_rows, rows},
                     .strides = {row_bytes, row_bytes},
                     .box = {64, box_rows, 1}};
  constexpr int first = 2;
  constexpr int count = 5;
  const DeviceArray<Element> out(std::size_t{64} * box_rows);
  run(load, {.shared_bytes = sizeof(Storage)}, encode(spec), arch::BoxOrigin{0, count - box_rows, first}, 64 * box_rows,
      arch::Eviction::normal, out.data());
  EXPECT_EQ(out.read(), tabulate<Element>(64 * box_rows, [](int i) {
              const int row = i / 64 - (box_rows - count);
              return row >= 0 ? (first + row) * row_pitch + i % 64 + 1 : 0;
            }));
}

/// Three rows at a time, so that the second box starts inside the swizzle's period.
__global__ void load_slices(const __grid_constant__ arch::TensorMap map, Element* out) {
  auto& storage = arch::shared_memory<Storage>();
  set_up(storage.landed, 1);
  if (arch::elect_one()) {
    arch::tma_load(&storage.tile[0], map, {0, 0, 0}, storage.landed);
    arch::tma_load(&storage.tile[std::size_t{3} * 64], map, {0, 3, 0}, storage.landed);
    // Bytes may land before they are expected, as long as an arrival is pending.
    arch::barrier_arrive_expecting(storage.landed, 6 * 128);
  }
  arch::barrier_wait(storage.landed, 0);
  copy_out(storage, 6 * 64, out);
}

TEST(TmaLoad, SwizzlesByTheSharedAddress) {
  const DeviceArray<Element> tensor(numbered());
  const Box box{128, {}};
  MapSpec spec = box.spec(tensor.data(), 1);
  spec.box[1] = 3;
  std::vector<Element> expected = box.loaded();
  expected.resize(std::size_t{6} * 64);
  const DeviceArray<Element> out(expected.size());
  run(load_slices, {.shared_bytes = sizeof(Storage)}, encode(spec), out.data());
  EXPECT_EQ(out.read(), expected);
}

/// In a cluster of four, ranks 0 and 1 each send one batch to all but rank 1.
__global__ void multicast(const __grid_constant__ arch::TensorMap map, int size, Element* out) {
  constexpr std::uint16_t receivers = 0b1101;
  auto& storage = arch::shared_memory<Storage>();
  for (int i = static_cast<int>(threadIdx.x); i < size; i += 32) storage.tile[i] = untouched;
  arch::fence_async_shared();
  set_up(storage.landed, 1);
  const int rank = arch::cluster_rank();
  if (arch::elect_one()) {
    arch::barrier_arrive_expecting(storage.landed, (receivers >> rank & 1) != 0 ? 2 * size : 0);
    if (rank < 2)
      arch::tma_load_multicast(&storage.tile[rank * size / 2], map, {64, 8, rank}, storage.landed, receivers);
  }
  arch::barrier_wait(storage.landed, 0);
  cluster_sync();
  copy_out(storage, size, out);
}

TEST(TmaLoad, MulticastsToTheRanksOfItsMask) {
  const DeviceArray<Element> tensor(numbered());
  const Box box{128, {64, 8, 0}};
  const DeviceArray<Element> out(std::size_t{8} * box.size());
  run(multicast, {.grid = 8, .cluster = 4, .shared_bytes = sizeof(Storage)}, encode(box.spec(tensor.data(), 1)),
      box.size(), out.data());
  const std::vector<Element> tile = box.loaded();
  EXPECT_EQ(out.read(), tabulate<Element>(8 * box.size(), [&](int i) {
              return i / box.size() % 4 == 1 ? untouched : tile[i % box.size()];
            }));
}

__global__ void store(const __grid_constant__ arch::TensorMap map, arch::BoxOrigin at, int size) {
  auto& storage = arch::shared_memory<Storage>();
  for (int i = static_cast<int>(threadIdx.x); i < size; i += 32) storage.tile[i] = static_cast<Element>(i);
  arch::fence_async_shared();
  __syncthreads();
  if (threadIdx.x == 0) {
    arch::tma_store(map, at, storage.tile);
    arch::tma_store_commit();
    // An empty group counts, so this wait covers the store.
    arch::tma_store_commit();
    arch::tma_store_wait_read<1>();
  }
  __syncthreads();
  for (int i = static_cast<int>(threadIdx.x); i < size; i += 32) storage.tile[i] = 0;
}

void expect_store(arch::BoxOrigin at) {
  for (const int swizzle_bytes : {0, 32, 64, 128}) {
    const Box box{swizzle_bytes, at};
    std::vector<Element> expected(std::size_t{batches + 1} * batch_pitch, untouched);
    const DeviceArray<Element> tensor(expected);
    run(store, {.shared_bytes = sizeof(Storage)}, encode(box.spec(tensor.data())), at, box.size());
    for (int i = 0; i < box.size(); ++i) {
      const int index = box.global_index(i, round_up(columns, 16 / int{sizeof(Element)}));
      if (index >= 0) expected[index] = static_cast<Element>(box.shared_index(i));
    }
    const std::vector<Element> actual = tensor.read();
    const auto wrong = std::mismatch(actual.begin(), actual.end(), expected.begin()).first;
    EXPECT_TRUE(wrong == actual.end()) << "swizzle " << swizzle_bytes << ": element " << wrong - actual.begin()
                                       << ", in column " << (wrong - actual.begin()) % row_pitch << ", is " << *wrong;
  }
}

TEST(TmaStore, UnswizzlesABox) { expect_store({8, 3, 1}); }
TEST(TmaStore, DropsRowsAndBatchesPastTheEnd) { expect_store({0, 10, 2}); }
TEST(TmaStore, WritesTheWhole16BytesInWhichARowEnds) { expect_store({88, 0, 0}); }
TEST(TmaStore, DropsABoxThatIsWhollyOutside) { expect_store({104, 0, 0}); }

struct FloatRow {
  alignas(128) float values[8];
};

__global__ void add_row(const __grid_constant__ arch::TensorMap map, const float* addends) {
  auto& row = arch::shared_memory<FloatRow>();
  if (threadIdx.x < 8) row.values[threadIdx.x] = addends[threadIdx.x];
  arch::fence_async_shared();
  __syncthreads();
  if (threadIdx.x != 0) return;
  arch::tma_add(map, {}, row.values);
  arch::tma_store_commit();
  arch::tma_store_wait_read<0>();
}

/// The bits of `held` after TMA has added `addends` to its first `length`.
std::vector<std::uint32_t> after_adding(const std::vector<float>& held, const std::vector<float>& addends,
                                        cuuint64_t length = 8) {
  const DeviceArray<float> tensor(held);
  const DeviceArray<float> source(addends);
  const MapSpec spec{.base = tensor.data(),
                     .type = CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
                     .extents = {length, 1, 1},
                     .strides = {32, 32},
                     .box = {8, 1, 1}};
  run(add_row, {.shared_bytes = sizeof(FloatRow)}, encode(spec), source.data());
  const std::vector<float> sums = tensor.read();
  return tabulate<std::uint32_t>(8, [&](int i) { return std::bit_cast<std::uint32_t>(sums[i]); });
}

__global__ void add_row_and_read_back(const __grid_constant__ arch::TensorMap map, const float* sums, float* seen) {
  auto& row = arch::shared_memory<FloatRow>();
  for (float& value : row.values) value = 1;
  arch::fence_async_shared();
  for (int round = 0; round < 8; ++round) {
    arch::tma_add(map, {}, row.values);
    arch::tma_store_commit();
    arch::tma_store_wait_written();
    arch::fence_async_global();
    seen[round] = __ldcv(sums + round);
  }
}

TEST(TmaStore, IsInGlobalMemoryOnceItIsWaitedFor) {
  const DeviceArray<float> sums(std::vector<float>(8, 0));
  const DeviceArray<float> seen(std::vector<float>(8, 0));
  const MapSpec spec{.base = sums.data(),
                     .type = CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
                     .extents = {8, 1, 1},
                     .strides = {32, 32},
                     .box = {8, 1, 1}};
  run(add_row_and_read_back, {.block = 1, .shared_bytes = sizeof(FloatRow)}, encode(spec), sums.data(), seen.data());
  EXPECT_EQ(seen.read(), (std::vector<float>{1, 2, 3, 4, 5, 6, 7, 8}));
}

void expect_ordinary_sums(const std::vector<float>& held, const std::vector<float>& addends, int length = 8) {
  EXPECT_EQ(after_adding(held, addends, length), tabulate<std::uint32_t>(8, [&](int i) {
              return std::bit_cast<std::uint32_t>(i < length ? held[i] + addends[i] : held[i]);
            }));
}

TEST(TmaAdd, RoundsToNearestEvenAndKeepsSigns) {
  expect_ordinary_sums({1, 0x1.000002p0F, 1, -0.0F, -0.0F, 3, 3e38F, INFINITY},
                       {0x1p-24F, 0x1p-24F, 0x1.8p-24F, -0.0F, 0, -3, 3e38F, 1});
}

TEST(TmaAdd, KeepsSubnormals) {
  expect_ordinary_sums({1e-40F, 0, 1e-40F, 0x1.8p-126F, -1e-45F, 1e-38F, 1e-38F, 1},
                       {0, 1e-40F, 2e-40F, -0x1p-126F, -1e-45F, 1e-38F, -1e-39F, 1e-40F});
}

TEST(TmaAdd, DropsWhatIsPastTheEnd) { expect_ordinary_sums({1, 2, 3, 4, 5, 6, 7, 8}, {9, 9, 9, 9, 9, 9, 9, 9}, 4); }

class Encode : public testing::Test {
 protected:
  template <class Change>
  bool accepts(Change change) {
    const DeviceArray<Element> tensor(numbered());
    MapSpec spec{.base = tensor.data(),
                 .extents = {64, 4, 2, 1, 1, 1},
                 .strides = {128, 512, 1024, 1024, 1024},
                 .box = {16, 4, 1, 1, 1, 1}};
    change(spec);
    arch::TensorMap map{};
    return try_encode(map, spec) == CUDA_SUCCESS;
  }
};

TEST_F(Encode, TakesRanksFrom1To5) {
  for (const cuuint32_t rank : {0, 1, 3, 5, 6}) {
    EXPECT_EQ(accepts([&](MapSpec& spec) { spec.rank = rank; }), rank >= 1 && rank <= 5) << rank;
  }
}

TEST_F(Encode, NeedsABaseAlignedTo16Bytes) {
  for (const int shift : {8, 16}) {
    EXPECT_EQ(accepts([&](MapSpec& spec) { spec.base = static_cast<char*>(spec.base) + shift; }), shift == 16) << shift;
  }
}

TEST_F(Encode, TakesExtentsFrom1To2ToThe32) {
  constexpr cuuint64_t limit = cuuint64_t{1} << 32;
  for (const cuuint64_t extent : {cuuint64_t{0}, cuuint64_t{1}, limit, limit + 1}) {
    EXPECT_EQ(accepts([&](MapSpec& spec) { spec.extents[2] = extent; }), extent >= 1 && extent <= limit) << extent;
  }
}

TEST_F(Encode, NeedsStridesThatAreMultiplesOf16Below2ToThe40) {
  constexpr cuuint64_t limit = cuuint64_t{1} << 40;
  for (const cuuint64_t stride : {cuuint64_t{0}, cuuint64_t{16}, cuuint64_t{520}, cuuint64_t{528}, limit - 16, limit}) {
    EXPECT_EQ(accepts([&](MapSpec& spec) { spec.strides[1] = stride; }), stride % 16 == 0 && stride < limit) << stride;
  }
}

TEST_F(Encode, TakesBoxExtentsFrom1To256) {
  for (const cuuint32_t extent : {0, 1, 256, 257}) {
    EXPECT_EQ(accepts([&](MapSpec& spec) { spec.box[1] = extent; }), extent >= 1 && extent <= 256) << extent;
  }
}

TEST_F(Encode, RefusesABoxLargerThanSharedMemory) {
  EXPECT_TRUE(accepts([](MapSpec& spec) { spec.box = {256, 256, 1}; }));
  EXPECT_FALSE(accepts([](MapSpec& spec) { spec.box = {256, 256, 2}; }));
}

TEST_F(Encode, NeedsBoxRowsOfWholeChunksWithinTheSwizzle) {
  for (const int swizzle_bytes : {0, 32, 64, 128}) {
    for (const int row_bytes : {8, 16, 24, 32, 48, 64, 128, 144}) {
      const auto change = [&](MapSpec& spec) {
        spec.swizzle_bytes = swizzle_bytes;
        spec.box[0] = row_bytes / 2;
      };
      EXPECT_EQ(accepts(change), row_bytes % 16 == 0 && (swizzle_bytes == 0 || row_bytes <= swizzle_bytes))
          << row_bytes << " bytes, swizzle " << swizzle_bytes;
    }
  }
}

TEST_F(Encode, TakesElementStridesFrom1To8) {
  for (const cuuint32_t step : {0, 1, 8, 9}) {
    EXPECT_EQ(accepts([&](MapSpec& spec) { spec.element_strides[1] = step; }), step >= 1 && step <= 8) << step;
  }
}

}  // namespace
}  // namespace estoc::test
