// Every TMA instruction at every rank, with a box that hangs over the far edge of each axis.
#include "arch/harness.hpp"

namespace estoc::test {
namespace {

constexpr int extents[] = {12, 3, 4, 6, 3};
constexpr int sides[] = {8, 3, 3, 4, 3};
constexpr int starts[] = {8, 1, 2, 3, 1};
constexpr int padded_row = 16;

struct Storage {
  alignas(128) float box[8 * 3 * 3 * 4 * 3];
  arch::Barrier landed;
};

struct Maps {
  arch::TensorMap source;
  arch::TensorMap stored;
  arch::TensorMap added;
};

/// Each of two CTAs receives the box and writes it to `out`. The first also stores it, and the second adds it.
template <int Rank>
__global__ void move_box(const __grid_constant__ Maps maps, arch::Coord<Rank> at, int count, bool multicast,
                         float* out) {
  auto& storage = arch::shared_memory<Storage>();
  set_up(storage.landed, 1);
  const int rank = arch::cluster_rank();
  if (threadIdx.x == 0) {
    arch::tma_prefetch(maps.source, at);
    arch::barrier_arrive_expecting(storage.landed, count * static_cast<int>(sizeof(float)));
    if (!multicast) arch::tma_load(storage.box, maps.source, at, storage.landed);
    if (multicast && rank == 0) arch::tma_load_multicast(storage.box, maps.source, at, storage.landed, 3);
    arch::barrier_wait(storage.landed, 0);
    for (int i = 0; i < count; ++i) out[rank * count + i] = storage.box[i];
    if (rank == 0) arch::tma_store(maps.stored, at, storage.box);
    if (rank == 1) arch::tma_add(maps.added, at, storage.box);
    arch::tma_store_commit();
    arch::tma_store_wait_read<0>();
  }
  __syncwarp();
  cluster_sync();
}

template <int Rank>
void expect_moves(bool multicast) {
  MapSpec spec{.type = CU_TENSOR_MAP_DATA_TYPE_FLOAT32, .rank = Rank};
  arch::Coord<Rank> at;
  int size = 1;
  int count = 1;
  for (int axis = 0; axis < Rank; ++axis) {
    spec.extents[axis] = extents[axis];
    spec.box[axis] = sides[axis];
    if (axis > 0) spec.strides[axis - 1] = size * sizeof(float);
    at.index[axis] = starts[axis];
    size *= axis == 0 ? padded_row : extents[axis];
    count *= sides[axis];
  }

  // Walks the tensor, where TMA walks the box.
  constexpr float before = 0.5;
  std::vector<float> boxes(2 * count);
  std::vector<float> stored(size, before);
  std::vector<float> added(size, before);
  for (int element = 0; element < size; ++element) {
    bool is_moved = true;
    int place = 0;
    for (int axis = 0, rest = element, step = 1; axis < Rank; step *= sides[axis++]) {
      const int length = axis == 0 ? padded_row : extents[axis];
      const int index = rest % length;
      rest /= length;
      is_moved = is_moved && index < extents[axis] && index >= starts[axis] && index < starts[axis] + sides[axis];
      place += (index - starts[axis]) * step;
    }
    if (!is_moved) continue;
    boxes[place] = boxes[count + place] = stored[element] = static_cast<float>(element + 1);
    added[element] += static_cast<float>(element + 1);
  }

  const DeviceArray<float> source(tabulate<float>(size, [](int i) { return i + 1; }));
  const DeviceArray<float> store_target(std::vector<float>(size, before));
  const DeviceArray<float> add_target(std::vector<float>(size, before));
  const DeviceArray<float> out(boxes.size());
  Maps maps;
  for (auto [map, array] :
       {std::pair{&maps.source, &source}, {&maps.stored, &store_target}, {&maps.added, &add_target}}) {
    spec.base = array->data();
    ASSERT_EQ(try_encode(*map, spec), CUDA_SUCCESS);
  }
  run(move_box<Rank>, {.grid = 2, .cluster = 2, .shared_bytes = sizeof(Storage)}, maps, at, count, multicast,
      out.data());
  EXPECT_EQ(out.read(), boxes) << "rank " << Rank;
  EXPECT_EQ(store_target.read(), stored) << "rank " << Rank;
  EXPECT_EQ(add_target.read(), added) << "rank " << Rank;
}

TEST(TmaRanks, MovesABoxAtEachRank) {
  for (const bool multicast : {false, true}) {
    expect_moves<1>(multicast);
    expect_moves<2>(multicast);
    expect_moves<3>(multicast);
    expect_moves<4>(multicast);
    expect_moves<5>(multicast);
  }
}

#if !defined(ESTOC_SIMULATOR)  // The simulator has no L2, and so no policies.
__global__ void create_policies(std::uint64_t* out) {
  out[0] = arch::detail::create_policy<arch::Eviction::normal>();
  out[1] = arch::detail::create_policy<arch::Eviction::first>();
  out[2] = arch::detail::create_policy<arch::Eviction::last>();
}

TEST(Eviction, HasTheEncodingOfCreatepolicy) {
  const DeviceArray<std::uint64_t> out(3);
  run(create_policies, {.block = 1}, out.data());
  const std::vector<std::uint64_t> policies = out.read();
  EXPECT_EQ(policies[0], static_cast<std::uint64_t>(arch::Eviction::normal));
  EXPECT_EQ(policies[1], static_cast<std::uint64_t>(arch::Eviction::first));
  EXPECT_EQ(policies[2], static_cast<std::uint64_t>(arch::Eviction::last));
}
#endif

}  // namespace
}  // namespace estoc::test
