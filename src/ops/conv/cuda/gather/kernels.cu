// The convolution that refuses least: the strided GEMM, with a loader that gathers and a store that scatters.
#include <estoc/kernel/gemm/strided/kernel.hpp>

#include "ops/conv/cuda/epilogue.hpp"
#include "ops/conv/cuda/gather/loader.hpp"
#include "ops/gemm/cuda/tables.hpp"

namespace estoc::detail {

template <class Value, int Rows, int Columns>
struct GatherPatch : ScatteredPatch<Value, Rows, Columns> {
  ESTOC_DEVICE void store(const GatherParams& params, const Place& place) {
    const ConvOutput& output = params.output;
    const auto [slice, group] = divide(place.corner.batch, params.slices.batches);
    const int row = place.corner.row + lane_index() % Rows;
    this->scatter(output, output.row_at(output.rows.digits_of(row), slice), row < place.row_end,
                  GroupColumns{place, group});
  }
};

template <class Spec>
struct GatherShared : StridedGemmShared<Spec, GatherPatch> {
  using Params = GatherParams;
  using Loader = GatherLoader<GatherShared>;

  GatherTables<Spec::config.tile_m, Spec::config.tile_k> x_tables;
  GatherTables<Spec::config.tile_n, Spec::config.tile_k> other_tables;
};

struct GatherTable {
  using enum DType;
  // Type; the tile's M, N and K; a warp's M and N; stages; CTAs on an SM.
  static constexpr StridedGemmConfig configs[] = {{bf16, 128, 128, 32, 64, 32, 3, 1},
                                                  {bf16, 64, 64, 32, 32, 32, 3, 3},
                                                  {f32, 128, 64, 32, 32, 32, 2, 2, true},
                                                  {f32, 64, 64, 32, 32, 32, 3, 3},
                                                  {s8, 64, 64, 64, 16, 32, 3, 2}};
};

template <class Table, std::size_t Index>
struct GatherRow {
  static constexpr StridedGemmConfig config = Table::configs[Index];

  static GatherInstance instance() {
    return {config, strided_gemm<GatherShared<GatherRow>>, sizeof(GatherShared<GatherRow>)};
  }
};

std::span<const GatherInstance> gather_convs() { return compile_tables<GatherRow, GatherTable>(); }

}  // namespace estoc::detail
