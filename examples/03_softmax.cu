// The softmax of each row, of any length. A row that fits in one tile is read once, and a longer one twice.
#include <cfloat>

#include <estoc/tile/grid.hpp>
#include <estoc/tile/reduction.hpp>
#include <estoc/tile/tiled_copy.hpp>

#include "example.hpp"

using namespace estoc;

namespace {

/// Of some elements: the largest, and the sum of `exp(element - largest)`, which cannot overflow.
struct Summary {
  float largest;
  float sum;
};

ESTOC_DEVICE Summary merge(Summary a, Summary b) {
  const float largest = fmaxf(a.largest, b.largest);
  return {largest, a.sum * __expf(a.largest - largest) + b.sum * __expf(b.largest - largest)};
}

template <int Count>
ESTOC_DEVICE Summary summarize(const float (&values)[Count]) {
  Summary summary{-FLT_MAX, 0};
  for (const float value : values) summary.largest = fmaxf(summary.largest, value);
  for (const float value : values) summary.sum += __expf(value - summary.largest);
  return summary;
}

constexpr int threads = 256;

/// `RowThreads` threads share each row of a tile, and each holds 16 of its elements.
template <int RowThreads>
struct Shape {
  static constexpr int rows = threads / RowThreads;
  static constexpr int columns = 16 * RowThreads;
  using Owners = Partition<rows, columns, row_major(rows, RowThreads), row_major(1, 4)>;
  using Reduction = BlockReduction<Summary, Extent{RowThreads, rows}>;
};

template <class S>
__global__ void __launch_bounds__(threads) softmax_kernel(GlobalMatrix<const float> in, GlobalMatrix<float> out) {
  auto& reduction = arch::shared_memory<typename S::Reduction>();
  const Extent tiles = in.tiles(S::rows, S::columns);

  for_each_block({tiles.y}, [&](std::int64_t row, std::int64_t /*y*/, std::int64_t /*z*/) {
    Fragment<float, typename S::Owners> mine{};
    Summary summary{-FLT_MAX, 0};
    for (std::int64_t column = 0; column < tiles.x; ++column) {
      load_fragment<4>(mine, tile_of<S::rows, S::columns>(in, row, column), -INFINITY);
      summary = merge(summary, summarize(mine.values));
    }
    summary = reduction.reduce(summary, merge);

    // Backwards, because the last tile is still in registers and those before it are likeliest to be in L2.
    const float scale = 1 / summary.sum;
    for (std::int64_t column = tiles.x - 1; column >= 0; --column) {
      if (column < tiles.x - 1) load_fragment<4>(mine, tile_of<S::rows, S::columns>(in, row, column));
      for (float& value : mine.values) value = __expf(value - summary.largest) * scale;
      store_fragment<4>(tile_of<S::rows, S::columns>(out, row, column), mine);
    }
  });
}

template <class S>
void launch_softmax(GlobalMatrix<const float> in, GlobalMatrix<float> out, cudaStream_t stream) {
  const Launch shape{.grid = to_dim3(grid_covering({in.rows}, {S::rows})),
                     .block = threads,
                     .shared_bytes = shared_bytes_of<typename S::Reduction>(),
                     .stream = stream};
  launch(softmax_kernel<S>, shape, in, out);
}

/// Short rows get a quarter of a warp each, which needs only shuffles, and long ones a whole block.
void softmax(GlobalMatrix<const float> in, GlobalMatrix<float> out, cudaStream_t stream = nullptr) {
  if (in.columns <= Shape<8>::columns) return launch_softmax<Shape<8>>(in, out, stream);
  if (in.columns <= Shape<64>::columns) return launch_softmax<Shape<64>>(in, out, stream);
  launch_softmax<Shape<256>>(in, out, stream);
}

void check(int rows, int columns) {
  example::Matrix<float> in(rows, columns);
  example::Matrix<float> out(rows, columns);
  in.fill(1);
  softmax(in.view(), out.view());

  std::vector<double> sums(rows);
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) sums[row] += std::exp(in(row, column));
  }
  // On these inputs __expf is within 16 last places, and no term passes through more than 16 of them and 32 additions.
  out.check([&](std::int64_t row, std::int64_t column) {
    const double value = std::exp(in(row, column)) / sums[row];
    return example::Expected{value, (16 * 16 + 32) * 0x1p-23 * value};
  });
}

void check_all() {
  check(45, 1);
  check(45, 100);
  check(13, 777);
  check(3, 9001);
}

void bench() {
  constexpr int elements = 1 << 26;
  for (const int columns : {128, 1024, 4096, 32768}) {
    example::Matrix<float> in(elements / columns, columns);
    const example::Matrix<float> out(elements / columns, columns);
    in.fill(1);
    const double time = example::microseconds(
        1, 8, [&](int /*variant*/, int /*turn*/, cudaStream_t stream) { softmax(in.view(), out.view(), stream); })[0];
    std::printf("%dx%d: %.1f us, %.0f GB/s\n", elements / columns, columns, time,
                2e-3 * sizeof(float) * elements / time);
  }
}

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, check_all, bench); }
