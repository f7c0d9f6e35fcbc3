// TMA's im2col mode, against the definition of a convolution's matrix.
#include <estoc/tile/im2col_map.hpp>

#include "arch/harness.hpp"

namespace estoc::test {
namespace {

constexpr int box_pixels = 40, box_channels = 32, box_floats = box_pixels * box_channels;

struct PixelStorage {
  alignas(1024) float box[box_floats];
  arch::Barrier landed;
};

/// Each of two CTAs receives the box and writes it to `out`.
template <int Rank>
__global__ void load_pixels(const __grid_constant__ arch::TensorMap map, arch::Im2colCoord<Rank> at, bool multicast,
                            float* out) {
  auto& storage = arch::shared_memory<PixelStorage>();
  set_up(storage.landed, 1);
  const int rank = arch::cluster_rank();
  if (threadIdx.x == 0) {
    arch::tma_prefetch(map, at);
    arch::barrier_arrive_expecting(storage.landed, sizeof(storage.box));
    if (!multicast) arch::tma_load(storage.box, map, at, storage.landed);
    if (multicast && rank == 0) arch::tma_load_multicast(storage.box, map, at, storage.landed, 3);
    arch::barrier_wait(storage.landed, 0);
    for (int i = 0; i < box_floats; ++i) out[rank * box_floats + i] = storage.box[i];
  }
  __syncwarp();
  cluster_sync();
}

/// Every axis has its own extent, padding, stride and tap, so that no two can be confused.
template <int Rank>
void expect_pixels(int first_row, bool multicast, int swizzle_bytes) {
  constexpr int channels = 40, first_channel = 16, images = 3;
  constexpr int lengths[] = {9, 4, 5}, taps[] = {3, 1, 2};
  constexpr FilterPositions all_positions[] = {{-2, 4, 3}, {-1, 3, 1}, {1, 2, 2}};
  TmaTensor<Rank> tensor;
  FilterPositions positions[Rank - 2];
  int size = 1;
  for (int axis = 0; axis < Rank; size *= static_cast<int>(tensor.extents[axis++])) {
    tensor.extents[axis] = axis == 0 ? channels : axis == Rank - 1 ? images : lengths[axis - 1];
    tensor.strides[axis] = size;
  }
  std::copy_n(all_positions, Rank - 2, positions);
  const auto coord_of_row = [&](int row) {
    arch::Im2colCoord<Rank> at{{{first_channel}}};
    for (int axis = 0; axis < Rank - 2; row /= static_cast<int>(positions[axis++].count)) {
      const FilterPositions& along = positions[axis];
      at.start.index[axis + 1] = static_cast<int>(along.first + row % along.count * along.stride);
      at.offsets[axis] = static_cast<std::uint16_t>(taps[axis]);
    }
    at.start.index[Rank - 1] = row;
    return at;
  };

  std::vector<float> expected(std::size_t{2} * box_floats);
  for (int i = 0; i < box_floats; ++i) {
    arch::Im2colCoord<Rank> at = coord_of_row(first_row + i / box_channels);
    at.start.index[0] += i % box_channels;
    std::int64_t element = 0;
    bool is_inside = true;
    for (int axis = 0; axis < Rank; ++axis) {
      const int index = at.start.index[axis] + (axis > 0 && axis < Rank - 1 ? taps[axis - 1] : 0);
      is_inside = is_inside && index >= 0 && index < tensor.extents[axis];
      element += index * tensor.strides[axis];
    }
    const int place = swizzle(4 * i, swizzle_bytes) / 4;
    expected[place] = expected[box_floats + place] = is_inside ? static_cast<float>(element + 1) : 0;
  }

  const DeviceArray<float> source(tabulate<float>(size, [](int i) { return i + 1; }));
  const DeviceArray<float> out(expected.size());
  tensor.data = source.data();
  run(load_pixels<Rank>, {.grid = 2, .cluster = 2, .shared_bytes = sizeof(PixelStorage)},
      make_im2col_map(tensor, positions, {box_pixels, box_channels, sizeof(float), swizzle_bytes}),
      coord_of_row(first_row), multicast, out.data());
  EXPECT_EQ(out.read(), expected) << "rank " << Rank << ", from row " << first_row;
}

TEST(TmaIm2col, GathersTheRowsOfAConvolution) {
  // From the start, from inside a row, across the last image's end, and wholly past it.
  for (const int first_row : {0, 7, 33, 200}) {
    for (const bool multicast : {false, true}) {
      expect_pixels<3>(first_row, multicast, multicast ? 0 : 128);
      expect_pixels<4>(first_row, multicast, 128);
      expect_pixels<5>(first_row, multicast, 128);
    }
  }
}

TEST(TmaIm2col, RefusesWhatAMapCannotEncode) {
  const TmaTensor<5> tensor{nullptr, {4, 8, 8, 8, 1}, {1, 4, 32, 256, 0}};
  EXPECT_EQ(im2col_rule_broken(tensor, {{-16, 8, 2}, {0, 8, 1}, {0, 23, 1}}, 4), nullptr);
  EXPECT_NE(im2col_rule_broken(tensor, {{-17, 8, 2}, {0, 8, 1}, {0, 8, 1}}, 4), nullptr);
  EXPECT_NE(im2col_rule_broken(tensor, {{0, 8, 1}, {0, 8, 1}, {0, 24, 1}}, 4), nullptr);
  EXPECT_NE(im2col_rule_broken(tensor, {{0, 1, 9}, {0, 8, 1}, {0, 8, 1}}, 4), nullptr);
}

}  // namespace
}  // namespace estoc::test
