// Shared tiles through tensor maps of other ranks than 3.
#include <gmock/gmock.h>

#include <estoc/tile/packed_tile.hpp>
#include <estoc/tile/shared_tile.hpp>
#include <estoc/tile/tensor_map.hpp>
#include <estoc/tile/tma_copy.hpp>

#include "arch/harness.hpp"

namespace estoc::test {
namespace {

template <class Tile>
struct Storage {
  Tile tile;
  arch::Barrier landed;
};

struct Maps {
  arch::TensorMap from;
  arch::TensorMap to;
};

/// Prefetches and loads a tile, and stores it as a matrix.
template <class Tile, int Rank>
__global__ void copy_out(const __grid_constant__ Maps maps, arch::Coord<Rank> corner) {
  auto& shared = arch::shared_memory<Storage<Tile>>();
  set_up(shared.landed, 1);
  if (threadIdx.x != 0) return;
  prefetch_tile<Tile>(maps.from, corner);
  arch::barrier_arrive_expecting(shared.landed, Tile::bytes);
  load_tile(shared.tile, maps.from, corner, shared.landed);
  arch::barrier_wait(shared.landed, 0);
  store_tile(maps.to, arch::Coord<2>{}, shared.tile);
  arch::tma_store_wait_read<0>();
}

using Tile = SharedTile<std::uint16_t, 16, 128>;  // Two slabs.

template <int Rank>
std::vector<std::uint16_t> tile_at(const arch::TensorMap& map, arch::Coord<Rank> corner) {
  const DeviceArray<std::uint16_t> out(std::size_t{16} * 128);
  const Maps maps{map, make_tensor_map(TmaTensor<2>{out.data(), {128, 16}, {1, 128}}, Tile::box())};
  run(copy_out<Tile, Rank>, {.shared_bytes = sizeof(Storage<Tile>)}, maps, corner);
  return out.read();
}

TEST(TileByTma, IsPrefetchedAndLoadedAtRank5WithStridesInAnyOrder) {
  const DeviceArray<std::uint16_t> memory(tabulate<std::uint16_t>(120 * 240, [](int i) { return i + 1; }));
  const TmaTensor<5> tensor{memory.data(), {120, 20, 2, 3, 2}, {1, 720, 360, 120, 14400}};
  EXPECT_EQ(tile_at(make_tensor_map(tensor, Tile::box()), arch::Coord<5>{{8, 10, 1, 2, 1}}),
            tabulate<std::uint16_t>(16 * 128, [](int i) {
              const int row = 10 + i / 128;
              const int column = 8 + i % 128;
              return row < 20 && column < 120 ? 14400 + 240 + 360 + 720 * row + column + 1 : 0;
            }));
}

TEST(TileByTma, TakesItsRowsFromAPatchOfAnImage) {
  const DeviceArray<std::uint16_t> memory(tabulate<std::uint16_t>(128 * 9 * 5, [](int i) { return i + 1; }));
  const TmaTensor<3> image{memory.data(), {128, 9, 5}, {1, 128, 1152}};
  EXPECT_EQ(tile_at(make_tensor_map(image, Tile::box(), {64, 8, 2}), arch::Coord<3>{{0, -1, 3}}),
            tabulate<std::uint16_t>(16 * 128, [](int i) {
              const int x = i / 128 % 8 - 1;
              return x < 0 ? 0 : 1152 * (3 + i / 128 / 8) + 128 * x + i % 128 + 1;
            }));
}

using Packed = PackedSharedTile<s4, 8, 512>;  // Two slabs.

/// Writes out each element of a tile, then negates the odd columns and stores the tile.
__global__ void unpack(const __grid_constant__ Maps maps, int* out) {
  auto& shared = arch::shared_memory<Storage<Packed>>();
  set_up(shared.landed, 1);
  if (threadIdx.x != 0) return;
  arch::barrier_arrive_expecting(shared.landed, Packed::bytes);
  load_tile(shared.tile, maps.from, {.column = 96, .row = 2}, shared.landed);
  arch::barrier_wait(shared.landed, 0);
  for (int i = 0; i < 8 * 512; ++i) {
    out[i] = static_cast<int>(shared.tile(i / 512, i % 512));
    if (i % 2 == 1) shared.tile.set(i / 512, i % 512, s4(-out[i]));
  }
  arch::fence_async_shared();
  store_tile(maps.to, arch::Coord<2>{}, shared.tile);
  arch::tma_store_wait_read<0>();
}

TEST(PackedSharedTile, HoldsTwoElementsToAByteAndMovesByTma) {
  const auto value = [](int row, int column) { return 3 * small_integer(0, row, column); };
  const auto in_tile = [&](int i) {
    return 2 + i / 512 < 9 && 96 + i % 512 < 570 ? value(2 + i / 512, 96 + i % 512) : 0;
  };
  const auto byte = [](int even, int odd) { return (even & 15) | (odd & 15) << 4; };
  const DeviceArray<std::uint8_t> from(tabulate<std::uint8_t>(
      9 * 288, [&](int i) { return byte(value(i / 288, i % 288 * 2), value(i / 288, i % 288 * 2 + 1)); }));
  const DeviceArray<std::uint8_t> to(std::size_t{8} * 256);
  const DeviceArray<int> out(std::size_t{8} * 512);
  const Maps maps{make_tensor_map({from.data(), 9, 570, 576}, Packed::box()),
                  make_tensor_map(TmaTensor<2>{to.data(), {512, 8}, {1, 512}}, Packed::box())};
  run(unpack, {.shared_bytes = sizeof(Storage<Packed>)}, maps, out.data());
  EXPECT_EQ(out.read(), tabulate<int>(8 * 512, in_tile));
  EXPECT_EQ(to.read(),
            tabulate<std::uint8_t>(8 * 256, [&](int i) { return byte(in_tile(2 * i), -in_tile(2 * i + 1)); }));
  EXPECT_THAT(
      [&] {
        make_tensor_map({from.data(), 9, 571, 576}, Packed::box());
      },
      testing::ThrowsMessage<Error>(testing::HasSubstr("9x571 with a row stride of 576, but its rows of 4-bit")));
}

template <int Rank>
void expect_refusal(const TmaTensor<Rank>& tensor, const char* words) {
  EXPECT_THAT([&] { make_tensor_map(tensor, Tile::box()); }, testing::ThrowsMessage<Error>(testing::HasSubstr(words)));
}

TEST(TensorMap, NamesTheRuleThatATensorBreaks) {
  const DeviceArray<std::uint16_t> memory(64);
  expect_refusal<4>(
      {memory.data(), {64, 2, 2, 2}, {1, 64, 128, 260}},
      "extents (64, 2, 2, 2) and strides (1, 64, 128, 260), but its strides must be multiples of 16 bytes");
  expect_refusal<2>({memory.data(), {64, 2}, {2, 128}}, "its first axis must have a stride of 1");
  expect_refusal<2>({memory.data(), {64, 0}, {1, 64}}, "its extents must be from 1");
  expect_refusal<1>({memory.data(), {64}, {1}}, "the box's extents (64) must make 16 rows of 64 columns");
  EXPECT_NO_THROW(make_tensor_map(TmaTensor<1>{memory.data(), {64}, {1}}, Box{1, 64, 2, 0}));
}

}  // namespace
}  // namespace estoc::test
