// A transpose that reads and writes global memory in 16-byte vectors, with a swizzled tile of shared memory between.
#include <estoc/layout/banks.hpp>
#include <estoc/tile/block_swizzle.hpp>
#include <estoc/tile/launch.hpp>
#include <estoc/tile/tiled_copy.hpp>

#include "example.hpp"

#if defined(ESTOC_SIMULATOR)
#include <estoc/sim/profile.hpp>
#endif

using namespace estoc;

namespace {

constexpr int side = 64;
constexpr int threads = 256;

// Each thread takes a 4x4 patch, whose rows are 16 bytes. Where thread t has patch (i, j) of one partition, it has
// patch (j, i) of the other.
constexpr Layout patch = row_major(4, 4);
using Across = Partition<side, side, row_major(16, 16), patch>;
using Down = Partition<side, side, column_major(16, 16), patch>;

// Lanes that go down the tile read rows that are 4 apart, and so the same banks. The swizzle XORs bits 2 to 4 of the
// row into the number of the 16-byte piece, which spreads them out and keeps each piece whole.
constexpr Layout plain = row_major(side, side);
constexpr SwizzledLayout swizzled{Swizzle{3, 2, 6}, plain};
template <bool Swizzled>
using Tile = std::conditional_t<Swizzled, Tensor<float, swizzled>, Tensor<float, plain>>;

// The other warps and vectors repeat the pattern of the first.
constexpr Tiler first_vector = tiler(32, 4);
static_assert(bank_conflicts(compose(plain, compose(Down::layout, first_vector)), {.vector = 4}).ways == 8);
static_assert(bank_conflicts(compose(swizzled, compose(Down::layout, first_vector)), {.vector = 4}).ways == 1);
static_assert(bank_conflicts(compose(swizzled, compose(Across::layout, first_vector)), {.vector = 4}).ways == 1);

template <bool Swizzled>
__global__ void __launch_bounds__(threads)
    transpose_kernel(GlobalMatrix<const float> in, GlobalMatrix<float> out, BandedSwizzle order) {
  auto& tile = arch::shared_memory<Tile<Swizzled>>();
  const TileIndex index = order(blockIdx.x);

  copy_tile_async<Across, 4>(tile, tile_of<side, side>(in, index.row, index.column));
  arch::copy_async_commit();
  arch::copy_async_wait<0>();
  __syncthreads();

  Fragment<float, Down> read;
  load_fragment<4>(read, tile);

  // Every index is a constant, so this only renames registers.
  Fragment<float, Across> turned;
  const auto from = transposed(TensorView<float, patch>(read.values));
  const auto to = TensorView<float, patch>(turned.values);
  ESTOC_UNROLL
  for (int i = 0; i < Across::count; ++i) to(i) = from(i);

  store_fragment<4>(tile_of<side, side>(out, index.column, index.row), turned);
}

/// Blocks go down `band` tiles before they go across, which decides how long the runs are that memory sees.
template <bool Swizzled = true>
void transpose(GlobalMatrix<const float> in, GlobalMatrix<float> out, int band, cudaStream_t stream = nullptr) {
  const Extent tiles = in.tiles(side, side);
  const BandedSwizzle order(tiles.y, tiles.x, band);
  const Launch shape{
      .grid = order.size(), .block = threads, .shared_bytes = shared_bytes_of<Tile<Swizzled>>(), .stream = stream};
  launch(transpose_kernel<Swizzled>, shape, in, out, order);
}

template <bool Swizzled = true>
void check(example::Matrix<float>& in, example::Matrix<float>& out) {
  in.fill(1);
  transpose<Swizzled>(in.view(), out.view(), 2);
  out.check([&](std::int64_t row, std::int64_t column) { return example::Expected{in(column, row)}; });
}

void check_all() {
  // Packed rows of an odd length are misaligned.
  for (const int alignment : {4, 1}) {
    example::Matrix<float> in(131, 203, alignment);
    example::Matrix<float> out(203, 131, alignment);
    check(in, out);
  }
}

/// One launch, whose accesses the simulator counts. On a GPU, Nsight Compute can count those of the same launch.
template <bool Swizzled>
void profile() {
  example::Matrix<float> in(1024, 1024);
  example::Matrix<float> out(1024, 1024);
  std::printf("%s the swizzle, ", Swizzled ? "with" : "without");
#if defined(ESTOC_SIMULATOR)
  const sim::Profile counts;
  check<Swizzled>(in, out);
  std::fputs(counts.table().c_str(), stdout);
#else
  check<Swizzled>(in, out);
#endif
}

void profile_both() {
  profile<true>();
  profile<false>();
}

void bench() {
  constexpr int size = 8192;
  constexpr std::size_t bytes = sizeof(float) * size * size;
  constexpr int bands[] = {0, 1, 8, 32, size / side};  // 0 stands for a plain copy.
  example::Matrix<float> in(size, size);
  example::Matrix<float> out(size, size);
  check(in, out);
  const std::vector<double> times = example::microseconds(5, 8, [&](int variant, int /*turn*/, cudaStream_t stream) {
    if (variant > 0) return transpose(in.view(), out.view(), bands[variant], stream);
    check_cuda(cudaMemcpyAsync(out.view().data, in.view().data, bytes, cudaMemcpyDeviceToDevice, stream), "copying");
  });
  std::printf("cudaMemcpyAsync:          %.1f us, %.0f GB/s\n", times[0], 2e-3 * bytes / times[0]);
  for (std::size_t variant = 1; variant < times.size(); ++variant) {
    std::printf("transpose, bands of %3d:  %.1f us, %.0f GB/s, %.3f of the copy\n", bands[variant], times[variant],
                2e-3 * bytes / times[variant], times[0] / times[variant]);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const bool wants_profile = argc == 2 && std::strcmp(argv[1], "--profile") == 0;
  return example::run(wants_profile ? 1 : argc, argv, wants_profile ? profile_both : check_all, bench,
                      "--bench | --profile");
}
