// The names of arch/, tile/ and custom_gemm in release 0.1.0, as the simulator's build sees them. Add to this file, but
// never change what it says.
#include <estoc/arch/arch.hpp>
#include <estoc/element_index.hpp>
#include <estoc/kernel/custom_gemm.hpp>
#include <estoc/tile.hpp>

#include "pins.hpp"

namespace estoc {
namespace {

using arch::Barrier, arch::BoxOrigin, arch::Eviction, arch::Major, arch::TensorMap;
using std::int64_t, std::uint16_t, std::uint32_t, std::uint64_t;

static_assert(counts_up<Major::k, Major::mn>() && counts_up<L2Fetch::bytes_128, L2Fetch::bytes_256>() &&
              counts_up<BlockAxis::x, BlockAxis::y, BlockAxis::z>());
static_assert(Eviction::normal == Eviction{0x1000'0000'0000'0000} &&
              Eviction::first == Eviction{0x12F0'0000'0000'0000} && Eviction::last == Eviction{0x14F0'0000'0000'0000});
static_assert(sizeof(Barrier::state) == 8 && sizeof(TensorMap::opaque) == 128 && alignof(TensorMap) == 128);
static_assert(warp_threads == 32 && warpgroup_warps == 4 && warpgroup_threads == 128);
static_assert(mma_depth == 16 && wgmma_rows == 64 && hopper_shared_bytes == 227 * 1024);
static_assert(largest_block == Extent{1024, 1024, 64} && largest_grid == Extent{INT32_MAX, 65535, 65535});

// Each aggregate is filled by position with no default value, so a field that is moved or inserted shows.
constexpr BoxOrigin origin{1, 2, 3};
static_assert(origin.column == 1 && origin.row == 2 && origin.batch == 3);
static_assert(BoxOrigin{}.column == 0 && BoxOrigin{}.row == 0 && BoxOrigin{}.batch == 0);
constexpr ElementIndex element{1, 2, 3};
static_assert(element.batch == 1 && element.row == 2 && element.column == 3);
static_assert(ElementIndex{}.batch == 0 && ElementIndex{}.row == 0 && ElementIndex{}.column == 0);
constexpr TileIndex place{1, 2, 3};
static_assert(place.row == 1 && place.column == 2 && place.batch == 3);
static_assert(TileIndex{}.row == 0 && TileIndex{}.column == 0 && TileIndex{}.batch == 0);
constexpr Box box{1, 2, 3, 4};
static_assert(box.rows == 1 && box.columns == 2 && box.element_bytes == 3 && box.swizzle_bytes == 4);
static_assert(Box{}.rows == 0 && Box{}.columns == 0 && Box{}.element_bytes == 0 && Box{}.swizzle_bytes == 0);
constexpr Extent extent{2, 3, 4};
static_assert(extent.x == 2 && extent.y == 3 && extent.z == 4 && Extent{} == Extent{1, 1, 1});
static_assert(!extent.empty() && extent.volume() == 24);
static_assert(Multicast<>{1, 2}.slice == 1 && Multicast<2>{1, 2}.ranks == 2);
static_assert(Multicast<>{}.slice == 0 && Multicast<>{}.ranks == 0);

constexpr TmaSource source{&box, 2, 3, 4, 5, 6};
static_assert(source.data == &box && source.rows == 2 && source.columns == 3 && source.row_stride == 4 &&
              source.batches == 5 && source.batch_stride == 6);
constexpr TmaSource no_source;
static_assert(no_source.data == nullptr && no_source.rows == 0 && no_source.columns == 0 && no_source.row_stride == 0 &&
              no_source.batches == 1 && no_source.batch_stride == 0);

using Matrix = GlobalMatrix<const int>;
constexpr Matrix matrix{&box.rows, 2, 3, 4, 5};
static_assert(matrix.data == &box.rows && matrix.rows == 2 && matrix.columns == 3 && matrix.row_stride == 4 &&
              matrix.column_stride == 5);
static_assert(Matrix{}.data == nullptr && Matrix{}.rows == 0 && Matrix{}.columns == 0 &&
              Matrix{nullptr, 2, 3}.row_stride == 3 && Matrix{}.column_stride == 1);
using Patch = GlobalTile<const int, 8, 16>;
constexpr Patch patch{&box.rows, 2, 3, 4, 5};
static_assert(patch.data == &box.rows && patch.valid_rows == 2 && patch.valid_columns == 3 && patch.row_stride == 4 &&
              patch.column_stride == 5 && Patch::rows == 8 && Patch::columns == 16);
static_assert(Patch{}.data == nullptr && Patch{}.valid_rows == 0 && Patch{}.valid_columns == 0 &&
              Patch{}.row_stride == 0 && Patch{}.column_stride == 0 && std::is_same_v<Patch::Element, int>);

constexpr Launch shape{2, 3, 4, 5, nullptr, true};
static_assert(shape.grid.x == 2 && shape.block.x == 3 && shape.cluster.x == 4 && shape.shared_bytes == 5 &&
              shape.dependent);
static_assert(Launch{}.grid.x == 1 && Launch{}.block.x == 1 && Launch{}.cluster.x == 1 && Launch{}.shared_bytes == 0 &&
              Launch{}.stream == nullptr && !Launch{}.dependent);

using Acc = Accumulator<16>;
static_assert(std::is_same_v<Acc::Value, float> && std::is_same_v<Accumulator<16, int>::Value, int>);
static_assert(Acc::rows == 16 && Acc::columns == 16 && Acc::count == 8 && sizeof(Acc::values) == 32);
static_assert(size(Acc::layout) == 256 && Acc::row_layout(4, 2) == 9 && Acc::column_layout(1, 1) == 3);
using Tile = SharedTile<f16, 64, 64>;
static_assert(std::is_same_v<Tile::Element, f16> && Tile::rows == 64 && Tile::columns == 64 && Tile::row_bytes == 128 &&
              Tile::bytes == sizeof(Tile::elements) && Tile::swizzle_bytes == 128 && Tile::slab_columns == 64);
static_assert(Tile::layout.layout == Tile::slabs && Tile::box().rows == 64 && Tile::box(2).rows == 32);
using Owners = Partition<8, 16, row_major(8, 4), row_major(1, 2)>;
static_assert(Owners::rows == 8 && Owners::columns == 16 && Owners::threads == 32 && Owners::count == 4);
static_assert(size(Owners::layout) == 128 && Owners::row_layout(4, 0) == 1 && Owners::column_layout(1, 1) == 3);
using Share = Fragment<int, Owners>;
static_assert(std::is_base_of_v<Owners, Share> && sizeof(Share::values) == 16);
static_assert(PackedChunk::columns == 16 && sizeof(PackedChunk::pairs) == 16);
using FragmentOfB = FragmentB<f16, 16>;
static_assert(sizeof(FragmentA<f16>::pairs) == 16 && sizeof(FragmentOfB::pairs) == 16);
using WgmmaOperand = MmaOperand<Tile>;
static_assert(std::is_same_v<WgmmaOperand::Element, f16> && WgmmaOperand::major == Major::k &&
              WgmmaOperand::depth == 64 && MmaOperand<Tile, Major::mn>::extent == 64);

PIN_FUNCTION(arch::cluster_rank, int());
PIN_FUNCTION(arch::cluster_arrive, void());
PIN_FUNCTION(arch::cluster_arrive_relaxed, void());
PIN_FUNCTION(arch::cluster_wait, void());
PIN_FUNCTION(arch::barrier_arrive_on_peer, void(Barrier&, int));
PIN_FUNCTION(arch::load_from_peer, float4(const float4&, int));
PIN_FUNCTION(arch::store_to_peer, void(float4&, int, float4, Barrier&));
PIN_FUNCTION(arch::prefetch_to_l2, void(const void*));
PIN_FUNCTION(arch::prefetch_to_l2, void(const void*, int));
PIN_FUNCTION(arch::copy_async_commit, void());
PIN_FUNCTION(arch::copy_async_wait<1>, void());
PIN_FUNCTION(arch::barrier_arrive_after_copies, void(Barrier&));
PIN_FUNCTION(arch::barrier_init, void(Barrier&, int));
PIN_FUNCTION(arch::fence_barrier_init, void());
PIN_FUNCTION(arch::barrier_arrive, void(Barrier&));
PIN_FUNCTION(arch::barrier_arrive_expecting, void(Barrier&, int));
PIN_FUNCTION(arch::barrier_wait, void(Barrier&, uint32_t));
PIN_FUNCTION(arch::mma_m16n8k16<f16>, void(float (&)[4], const uint32_t (&)[4], const uint32_t (&)[2]));
PIN_FUNCTION(arch::mma_f64, void(double (&)[4], const double (&)[4], const double (&)[2]));
PIN_FUNCTION(arch::shared_memory<int>, int&());
PIN_FUNCTION(arch::shared_address, uint32_t(const void*));
PIN_FUNCTION(arch::held_in_register, int&(int&));
PIN_FUNCTION(arch::elect_one, bool());
PIN_FUNCTION(arch::named_barrier_sync, void(int, int));
PIN_FUNCTION(arch::named_barrier_arrive, void(int, int));
PIN_FUNCTION(arch::shrink_registers<40>, void());
PIN_FUNCTION(arch::grow_registers<232>, void());
PIN_FUNCTION(arch::wait_for_previous_kernel, void());
PIN_FUNCTION(arch::allow_next_kernel, void());
PIN_FUNCTION(arch::load_acquire, uint32_t(const uint32_t*));
PIN_FUNCTION(arch::prefetch_tensor_map, void(const TensorMap&));
PIN_FUNCTION(arch::tma_store_commit, void());
PIN_FUNCTION(arch::tma_store_wait_read<0>, void());
PIN_FUNCTION(arch::fence_async_shared, void());
PIN_FUNCTION(arch::wgmma_fence, void());
PIN_FUNCTION(arch::wgmma_commit, void());
PIN_FUNCTION(arch::wgmma_wait<0>, void());

// Corners are written in braces, as callers do, which a new overload could make ambiguous.
[[maybe_unused]] void instructions(void* shared, const void* global, const TensorMap& map, Barrier& barrier,
                                   uint32_t (&four)[4], const uint32_t (&two)[2], float (&acc)[4],
                                   uint64_t descriptor) {
  PIN_TYPE(void, arch::copy_async<16>(shared, global), arch::copy_async<16>(shared, global, 4));
  PIN_TYPE(void, arch::load_matrices(four, global), arch::load_matrices<true>(four, global));
  PIN_TYPE(void, arch::store_matrices(shared, four), arch::store_matrices<true>(shared, four));
  PIN_TYPE(void, arch::mma<e4m3, e5m2>(acc, four, two));
  PIN_TYPE(void, arch::tma_prefetch(map, {1, 2, 3}), arch::tma_add(map, {1, 2}, shared));
  PIN_TYPE(void, arch::tma_load(shared, map, {1, 2}, barrier));
  PIN_TYPE(void, arch::tma_load(shared, map, origin, barrier, Eviction::first));
  PIN_TYPE(void, arch::tma_load_multicast(shared, map, {1, 2, 3}, barrier, 3));
  PIN_TYPE(void, arch::tma_load_multicast(shared, map, origin, barrier, 3, Eviction::first));
  PIN_TYPE(void, arch::tma_store(map, {}, shared), arch::tma_store(map, origin, shared, Eviction::last));
  PIN_TYPE(void, arch::pin(any<float>()), arch::pin(any<int>()), arch::pin(any<double>()));
  PIN_TYPE(void, arch::wgmma<f16, f16>(acc, descriptor, descriptor, true));
  PIN_TYPE(void, arch::wgmma<f16, f16, Major::mn, Major::k>(acc, descriptor, descriptor, true));
}

PIN_FUNCTION(check_cuda, void(cudaError_t, const char*));
PIN_FUNCTION(blocks_covering, Extent(const Extent&, const Extent&));
PIN_FUNCTION(grid_covering, Extent(const Extent&, const Extent&));
PIN_FUNCTION(warp_span, Extent(const Extent&));
PIN_FUNCTION(choose_block, Extent(const Extent&, int));
PIN_FUNCTION(to_dim3, dim3(const Extent&));
PIN_FUNCTION(launch_covering, Launch(const Extent&, cudaStream_t, int));
PIN_FUNCTION(shared_bytes_of<Tile>, int());
PIN_FUNCTION(tma_rule_broken, const char*(const TmaSource&, int));
PIN_FUNCTION(make_tensor_map, TensorMap(const TmaSource&, const Box&, L2Fetch));
PIN_FUNCTION(thread_index, int());
PIN_FUNCTION(lane_index, int());
PIN_FUNCTION(warp_index, int());
PIN_FUNCTION(block_extent, Extent());

[[maybe_unused]] void launches(void (*kernel)(int), void (*visit)(Extent), Operand operand) {
  PIN_TYPE(Extent, choose_block(extent));
  PIN_TYPE(Launch, launch_covering(extent));
  PIN_TYPE(TensorMap, make_tensor_map({nullptr, 1, 2, 3}, Tile::box()));
  PIN_TYPE(void, prepare(kernel, shape), launch_prepared(kernel, shape, 1), launch(kernel, shape, 1));
  PIN_TYPE(int, active_clusters(kernel, shape));
  PIN_TYPE(void, for_each_block(extent, visit), for_each_index(extent, visit));
  PIN_TYPE(void, custom_gemm<DType::bf16>(operand, operand, operand, visit));
  PIN_TYPE(void, custom_gemm<DType::f16, 128>(operand, operand, operand, visit, GemmOptions{}));
  PIN_TYPE(TileIndex, LinearSwizzle(1, 2)(LinearSwizzle().size()));
  PIN_TYPE(TileIndex, BandedSwizzle(1, 2, 3)(BandedSwizzle().size()));
  PIN_TYPE(TileIndex, BatchedSwizzle(LinearSwizzle(), 2)(BatchedSwizzle<BandedSwizzle>().size()));
}

using Square = Tensor<int, row_major(8, 16)>;
using SquareView = TensorView<int, row_major(8, 16)>;

[[maybe_unused]] void copies(Square& tensor, Share& share, Tile& tile, const TensorMap& map, Barrier& barrier) {
  PIN_TYPE(const int&, matrix(0, 1));
  PIN_TYPE(Extent, matrix.tiles(8, 16));
  PIN_TYPE(Matrix, transposed(matrix));
  static_assert(std::is_convertible_v<GlobalMatrix<int>, Matrix>);
  PIN_TYPE(Patch, tile_of<8, 16>(matrix, 0, 0));
  PIN_TYPE(Patch, transposed(transposed(tile_of<8, 16>(patch, 0, 0))));
  PIN_TYPE(const int&, patch(0, 1));
  PIN_TYPE(bool, patch.contains(0, 1));
  PIN_TYPE(f16&, tile(0, 1));
  PIN_TYPE(const f16&, any<const Tile>()(0, 1));
  PIN_TYPE(int&, tensor(0, 1));
  PIN_TYPE(const int&, any<const Square>()(0, 1));
  PIN_TYPE(int&, SquareView(SquareView(tensor.elements).elements, any<SquareView>().origin)(0, 1));
  PIN_TYPE(int&, composed<row_major(16, 8)>(tensor)(0, 1));
  PIN_TYPE(int&, transposed(tensor)(0, 1));
  PIN_TYPE(int&, tile_of<4, 4>(tensor, 0, 1)(0, 1));
  PIN_TYPE(int, Owners::row(0, 1) + Owners::column(0, 1) + Partition<8, 4, row_major(8, 4)>::count);
  PIN_TYPE(void, load_fragment(share, patch), load_fragment<2>(share, patch, 1));
  PIN_TYPE(void, store_fragment(tensor, share), store_fragment<2>(tensor, share));
  PIN_TYPE(void, copy_tile<Owners>(tensor, patch), copy_tile<Owners, 2>(tensor, patch));
  PIN_TYPE(void, copy_tile_async<Owners>(tensor, patch), copy_tile_async<Owners, 2>(tensor, patch));
  PIN_TYPE(void, load_tile(tile, map, {1, 2}, barrier));
  PIN_TYPE(void, load_tile(tile, map, origin, barrier, Multicast<2>{}, Eviction::first));
  PIN_TYPE(void, prefetch_tile<Tile>(map, {1, 2}), prefetch_tile<Tile>(map, origin, Multicast<2>{}));
  PIN_TYPE(void, store_tile(map, {1, 2, 3}, tile), store_tile(map, origin, tile, Eviction::first));
  PIN_TYPE(void, add_tile(map, {1, 2}, tile));
}

using Ring = Pipeline<2, 4>;
using Store = StagedStore<16, 2>;

[[maybe_unused]] void products(Acc& acc, const Tile& tile, const WgmmaOperand& operand, Ring& ring, Store& store,
                               const TensorMap& map) {
  PIN_TYPE(int, Acc::row(0, 1) + Acc::column(0, 1));
  PIN_TYPE(void, acc.clear(), acc.set_chunk(0, acc.chunk<8>(1)));
  PIN_TYPE(FragmentA<f16>, load_fragment_a(tile, 0, 0));
  PIN_TYPE(FragmentOfB, load_fragment_b<16>(tile, 0, 0));
  PIN_TYPE(void, add_product(acc, load_fragment_a<Major::mn>(tile, 0, 0), load_fragment_b<16, Major::mn>(tile, 0, 0)));
  PIN_TYPE(WgmmaOperand, MmaOperand(tile).moved_by(16));
  PIN_TYPE(WgmmaOperand, WgmmaOperand(tile, 8).moved_by(16, 2));
  PIN_TYPE(uint64_t, operand.descriptor(0));
  PIN_TYPE(void, pin(acc), start_product(acc, operand, operand, true), wait_for_products<1>());
  PIN_TYPE(void, finish_product(acc), finish_product<1>(acc));

  PIN_TYPE(void, ring.initialize(), ring.initialize(2), any<Pipeline<2, 4, 2>>().initialize(2, any<void (*)()>()));
  PIN_TYPE(int, Ring::Producer(ring).acquire() + Ring::Consumer(ring).wait());
  PIN_TYPE(Barrier&, Ring::Producer(ring).expect_bytes(0, 16));
  PIN_TYPE(Barrier&, Ring::Producer(ring).landing(0));
  PIN_TYPE(void, Ring::Producer(ring).expect_copies(0), Ring::Producer(ring).finish());
  PIN_TYPE(void, Ring::Consumer(ring).release(0), Ring::Consumer(ring).release(0, false));

  static_assert(StagedStore<32, 2>::Slice::columns == 32 && StagedStore<32, 2, true>::Slice::rows == 32);
  PIN_TYPE(void, store.store<f16>(map, {1, 2}, acc), store.finish());
  PIN_TYPE(void, store.store_chunk(map, {1, 2}, 0, pack_chunk<f16>(acc)));
  PIN_TYPE(void, store.store_chunk(map, origin, 0, PackedChunk{}, Eviction::first));
}

using InBlock = BlockReduction<int, Extent{64}>;
using InAnyBlock = DynamicBlockReduction<int>;

[[maybe_unused]] void reductions(const int (&values)[2], int (*add)(int, int), InBlock& fixed, InAnyBlock& dynamic) {
  PIN_TYPE(int, thread_reduce(values, add) + thread_reduce(1, add));
  PIN_TYPE(int, warp_reduce(values, add) + warp_reduce<Extent{4, 8}, BlockAxis::y>(1, add));
  PIN_TYPE(int, warp_reduce(values, add, extent) + warp_reduce(1, add, extent, BlockAxis::y));
  PIN_TYPE(InBlock::Value, fixed.reduce(1, add) + fixed.reduce(values, add));
  PIN_TYPE(InAnyBlock::Value, dynamic.reduce(1, add, extent) + dynamic.reduce(values, add, extent, BlockAxis::y));
  PIN_TYPE(ClusterReduction<InBlock>::Value, any<ClusterReduction<InAnyBlock>>().reduce(values, add, 2, extent));
  static_assert(InAnyBlock::most_lines == 1024 && DynamicBlockReduction<int, 64>::most_lines == 64 &&
                BlockReduction<int, Extent{32, 2}, BlockAxis::y>::most_lines == 32);
}

}  // namespace
}  // namespace estoc
