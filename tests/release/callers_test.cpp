// The callers' API of release 0.1.0. Add to this file, but never change what it says.
#include <gtest/gtest.h>

#include <estoc/estoc.hpp>
#include <estoc/mdspan.hpp>

#include "pins.hpp"

namespace estoc {
namespace {

using std::int64_t, std::size_t, std::string, std::string_view, std::vector;
using Block = std::array<int64_t, 2>;
using Workspace = std::optional<std::span<std::byte>>;

static_assert(counts_up<Activation::none, Activation::relu, Activation::gelu, Activation::gelu_tanh, Activation::silu,
                        Activation::swiglu>());
static_assert(counts_up<DType::f64, DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::e5m2, DType::s8, DType::u8,
                        DType::s32, DType::s64, DType::e8m0>());
static_assert(counts_up<Math::ieee, Math::tf32>());
static_assert(counts_up<Device::Kind::cpu, Device::Kind::cuda>());
static_assert(counts_up<Error::Kind::value, Error::Kind::type, Error::Kind::unsupported, Error::Kind::device>());
static_assert(counts_up<GroupKind::ends, GroupKind::group_ids, GroupKind::counts, GroupKind::k_ends>());
static_assert(counts_up<Reduction::sum, Reduction::mean, Reduction::prod, Reduction::min, Reduction::max,
                        Reduction::absmax, Reduction::sumsq, Reduction::argmin, Reduction::argmax>());
static_assert(workspace_alignment == 256 && group_alignment == 128 && Dims::max_rank == 8);
static_assert(std::is_same_v<Stream, void*> && std::is_base_of_v<std::runtime_error, Error>);

PIN_FUNCTION(size_of, int(DType));
PIN_FUNCTION(is_fp8, bool(DType));
PIN_FUNCTION(is_floating, bool(DType));
PIN_FUNCTION(is_integer, bool(DType));
PIN_FUNCTION(name_of, const char*(DType));
PIN_FUNCTION(name_of, const char*(Reduction));
PIN_FUNCTION(to_string, string(Device));
PIN_FUNCTION(to_string, string(const Dims&));
PIN_FUNCTION(synchronize, void(Device, Stream));
PIN_FUNCTION(cpu_info, const CpuInfo&());
PIN_FUNCTION(gpu_count, int());
PIN_FUNCTION(gpu_info, const GpuInfo&(int));
PIN_FUNCTION(max_active_clusters, int(ClusterShape, int, string_view));
PIN_FUNCTION(kernels, const vector<KernelInfo>&());
PIN_FUNCTION(gemm, void(Operand, Operand, Operand, const GemmOptions&));
PIN_FUNCTION(gemm_candidates, vector<GemmCandidate>(Operand, Operand, Operand, const GemmOptions&));
PIN_FUNCTION(grouped_gemm, void(Operand, Operand, Operand, const Groups&, const GemmOptions&));
PIN_FUNCTION(grouped_gemm_candidates,
             vector<GemmCandidate>(Operand, Operand, Operand, const Groups&, const GemmOptions&));
PIN_FUNCTION(gemm_list, void(std::span<const GemmItem>, const GemmOptions&));
PIN_FUNCTION(quantize, void(const View&, const Scaled&, const QuantizeOptions&));
PIN_FUNCTION(dequantize, void(const Scaled&, const View&, const DequantizeOptions&));
PIN_FUNCTION(scale_layout, ScaleLayout(const Dims&, Block));
PIN_FUNCTION(reduce, void(const View&, Reduction, const View&, const ReduceOptions&));
PIN_FUNCTION(reduced_type, DType(DType, Reduction));
PIN_FUNCTION(Groups::ends, Groups(const View&));
PIN_FUNCTION(Groups::group_ids, Groups(const View&));
PIN_FUNCTION(Groups::counts, Groups(const View&, int64_t));
PIN_FUNCTION(Groups::k_ends, Groups(const View&));
PIN_FUNCTION(TuningTable::load, TuningTable(const string&));
PIN_FUNCTION(TuningTable::parse, TuningTable(string_view));

// These hold the default arguments, and the member functions.
[[maybe_unused]] void calls(const View& view, const Scaled& scaled, const Groups& groups, const Dims& dims,
                            const Buffer& buffer, const GemmPlan& plan, const TuningTable& table) {
  PIN_TYPE(void, synchronize(Device{}));
  PIN_TYPE(const GpuInfo&, gpu_info());
  PIN_TYPE(int, max_active_clusters({2, 1}));
  PIN_TYPE(void, gemm(scaled, view, any<HeldOperand>()));
  PIN_TYPE(vector<GemmCandidate>, gemm_candidates(view, view, view));
  PIN_TYPE(void, grouped_gemm(view, view, view, groups));
  PIN_TYPE(vector<GemmCandidate>, grouped_gemm_candidates(view, view, view, groups));
  PIN_TYPE(void, gemm_list(any<vector<GemmItem>>()));
  PIN_TYPE(void, quantize(view, scaled));
  PIN_TYPE(void, dequantize(scaled, view));
  PIN_TYPE(void, reduce(view, Reduction::sum, view));
  PIN_TYPE(Groups, Groups::counts(view));
  struct Mdspan;
  PIN_TYPE(View, view_of(any<Mdspan>()));
  PIN_TYPE(View, view_of(any<Mdspan>(), Device{}));
  PIN_TYPE(View, view_of(any<Mdspan>(), DType::f16));
  PIN_TYPE(View, view_of(any<Mdspan>(), DType::f16, Device{}));

  PIN_TYPE(Error::Kind, Error(Error::Kind::value, string()).kind());

  PIN_TYPE(void, Dims{1, 2}.push_back(3));
  PIN_TYPE(int, dims.size());
  PIN_TYPE(const int64_t*, dims.begin());
  PIN_TYPE(const int64_t*, dims.end());
  PIN_TYPE(int64_t, dims[0]);
  PIN_TYPE(int64_t&, any<Dims>()[0]);
  PIN_TYPE(bool, dims == Dims());

  static_assert(std::is_constructible_v<View, void*, DType, Dims>);
  static_assert(std::is_constructible_v<View, const void*, DType, Dims>);
  static_assert(std::is_constructible_v<View, const void*, DType, Dims, Device>);
  static_assert(std::is_constructible_v<View, const void*, DType, Dims, Dims, Device>);
  PIN_TYPE(void*, view.data());
  PIN_TYPE(DType, view.dtype());
  PIN_TYPE(Device, view.device());
  PIN_TYPE(const Dims&, view.shape());
  PIN_TYPE(const Dims&, view.strides());
  PIN_TYPE(int, view.rank());
  PIN_TYPE(bool, view.writable());
  PIN_TYPE(bool, view.empty());
  PIN_TYPE(View, view.transposed());
  PIN_TYPE(View, view.slice(0, 1, 2));
  PIN_TYPE(Scaled, scaled.transposed());
  PIN_TYPE(Scaled, scaled.slice(0, 1, 2));
  PIN_TYPE(const View&, any<const Operand>().data());
  PIN_TYPE(const Scaled*, any<const Operand>().scaled());
  static_assert(std::is_convertible_v<Operand, HeldOperand> && std::is_convertible_v<Scaled, HeldOperand>);

  PIN_TYPE(void*, buffer.data());
  PIN_TYPE(size_t, buffer.size());
  PIN_TYPE(Device, buffer.device());
  PIN_TYPE(void, Buffer().copy_from_host(any<const void*>(), 1));
  PIN_TYPE(void, Buffer(Device{}, 2).copy_from_host(any<const void*>(), 1, 1));
  PIN_TYPE(void, buffer.copy_to_host(any<void*>(), 1));
  PIN_TYPE(void, buffer.copy_to_host(any<void*>(), 1, 1));
  static_assert(std::movable<Buffer> && std::copyable<GemmPlan> && std::semiregular<TuningTable>);

  static_assert(std::is_constructible_v<GemmPlan, View, View, View>);
  static_assert(std::is_constructible_v<GemmPlan, Operand, Operand, Operand, GemmOptions>);
  PIN_TYPE(void, plan.run());
  PIN_TYPE(void, plan.run(Stream{}));
  PIN_TYPE(const GemmCandidate&, plan.choice());

  PIN_TYPE(string, table.text());
  PIN_TYPE(size_t, table.size());
  PIN_TYPE(vector<string>, table.warnings());
  PIN_TYPE(void, TuningTable().record(view, scaled, view, {}, 1.5));
  PIN_TYPE(void, TuningTable().merge(table));
}

// Each aggregate is filled by position with no default value, so a field that is moved or inserted shows.

static_assert(Device{} == Device::cpu() && Device{Device::Kind::cuda, 0} == Device::cuda());
static_assert(Device::cpu().kind == Device::Kind::cpu && Device::cpu().index == 0 && Device::cuda(2).index == 2);
constexpr ClusterShape cluster{2, 3, 4};
static_assert(cluster.x == 2 && cluster.y == 3 && cluster.z == 4);
static_assert(ClusterShape{}.x == 1 && ClusterShape{}.y == 1 && ClusterShape{}.z == 1);

class ReleasedFields : public testing::Test {
 protected:
  std::byte memory[5]{};
  const Workspace workspace{memory};
  const TuningTable table;

  /// Views that their first extent tells apart.
  View view(int64_t number) { return {memory, DType::u8, {number}}; }
  static int64_t number(Operand operand) { return operand.data().shape()[0]; }
};

TEST_F(ReleasedFields, OfGemmOptions) {
  const GemmOptions all{view(1), 2.5, 3.5,  view(4), Activation::relu, memory,    workspace, "k",
                        5,       6,   true, true,    &table,           Math::tf32};
  EXPECT_TRUE(number(all.c.value()) == 1 && all.alpha == 2.5 && all.beta == 3.5 && number(all.bias.value()) == 4 &&
              all.activation == Activation::relu && all.stream == memory && all.workspace.value().size() == 5 &&
              all.kernel == "k" && all.max_threads == 5 && all.max_sms == 6 && all.batch_invariant && all.constant_b &&
              all.tuning == &table && all.math == Math::tf32);
  PIN_TYPE(GemmOptions, GemmOptions{.batch_invariant = true, .constant_b = true});
  const GemmOptions none;
  EXPECT_TRUE(!none.c && none.alpha == 1 && !none.beta && !none.bias && none.activation == Activation::none &&
              none.stream == nullptr && !none.workspace && none.kernel.empty() && none.max_threads == 0 &&
              none.max_sms == 0 && !none.batch_invariant && !none.constant_b && none.tuning == nullptr &&
              none.math == Math::ieee);
}

TEST_F(ReleasedFields, OfQuantizeOptions) {
  const QuantizeOptions all{0.5F, true, true, memory, 2, true, Groups::ends(view(3))};
  EXPECT_TRUE(all.eps == 0.5F && all.pow2 && all.reciprocal && all.stream == memory && all.max_threads == 2 &&
              all.swiglu && number(all.groups.value().values) == 3);
  PIN_TYPE(QuantizeOptions, QuantizeOptions{.pow2 = true, .reciprocal = true, .swiglu = true});
  const QuantizeOptions none;
  EXPECT_TRUE(none.eps == 1e-10F && !none.pow2 && !none.reciprocal && none.stream == nullptr && none.max_threads == 0 &&
              !none.swiglu && !none.groups);
}

TEST_F(ReleasedFields, OfDequantizeOptions) {
  const DequantizeOptions all{memory, 2};
  EXPECT_TRUE(all.stream == memory && all.max_threads == 2);
  const DequantizeOptions none;
  EXPECT_TRUE(none.stream == nullptr && none.max_threads == 0);
}

TEST_F(ReleasedFields, OfReduceOptions) {
  const ReduceOptions all{Dims{1}, view(2), 3.5, 4.5, memory, workspace, "k", 6};
  EXPECT_TRUE(all.axes == Dims{1} && number(all.c.value()) == 2 && all.alpha == 3.5 && all.beta == 4.5 &&
              all.stream == memory && all.workspace.value().size() == 5 && all.kernel == "k" && all.max_threads == 6);
  const ReduceOptions none;
  EXPECT_TRUE(!none.axes && !none.c && none.alpha == 1 && !none.beta && none.stream == nullptr && !none.workspace &&
              none.kernel.empty() && none.max_threads == 0);
}

TEST_F(ReleasedFields, OfOperands) {
  const Scaled scaled{view(1), view(2), {3, 4}, {5, 6}};
  EXPECT_TRUE(number(scaled.data) == 1 && number(scaled.scales) == 2 && scaled.block == Block({3, 4}) &&
              scaled.origin == Block({5, 6}));
  EXPECT_TRUE((Scaled{view(1), view(2), {3, 4}}.origin == Block{}));

  const Groups groups{GroupKind::counts, view(1), 2};
  EXPECT_TRUE(groups.kind == GroupKind::counts && number(groups.values) == 1 && groups.expected_rows == 2);
  EXPECT_TRUE((Groups{GroupKind::counts, view(1)}.expected_rows == 0));

  const GemmItem item{view(1), view(2), view(3), view(4), view(5)};
  EXPECT_TRUE(number(item.a) == 1 && number(item.b) == 2 && number(item.d) == 3 && number(item.c.value()) == 4 &&
              number(item.bias.value()) == 5);
  const GemmItem plain{view(1), view(2), view(3)};
  EXPECT_TRUE(!plain.c && !plain.bias);
}

TEST_F(ReleasedFields, OfResults) {
  const GemmCandidate candidate{"n", "r", 1.5, 2};
  EXPECT_TRUE(candidate.name == "n" && candidate.refusal == "r" && candidate.estimated_microseconds == 1.5 &&
              candidate.workspace_bytes == 2);
  EXPECT_TRUE(GemmCandidate{}.estimated_microseconds == 0 && GemmCandidate{}.workspace_bytes == 0);

  const KernelInfo kernel{"n", "o", Device::Kind::cuda, "d"};
  EXPECT_TRUE(kernel.name == "n" && kernel.operation == "o" && kernel.device == Device::Kind::cuda &&
              kernel.description == "d" && KernelInfo{}.device == Device::Kind::cpu);

  const ScaleLayout layout{{1}, {2}, 3};
  EXPECT_TRUE(layout.shape[0] == 1 && layout.strides[0] == 2 && layout.elements == 3 && ScaleLayout{}.elements == 0);
}

TEST_F(ReleasedFields, OfHardware) {
  const CpuInfo cpu{"n", "v", 2, 3, 4, 5};
  EXPECT_TRUE(cpu.name == "n" && cpu.vector_unit == "v" && cpu.threads == 2 && cpu.l1_bytes == 3 && cpu.l2_bytes == 4 &&
              cpu.l3_bytes == 5);
  const CpuInfo no_cpu;
  EXPECT_TRUE(no_cpu.threads == 1 && no_cpu.l1_bytes == 0 && no_cpu.l2_bytes == 0 && no_cpu.l3_bytes == 0);

  const GpuInfo gpu{"n", 1, 2, 3, 4, 5, 6, 7.5, 8.5};
  EXPECT_TRUE(gpu.name == "n" && gpu.compute_capability == 1 && gpu.sm_count == 2 && gpu.shared_bytes_per_sm == 3 &&
              gpu.shared_bytes_per_block == 4 && gpu.l2_bytes == 5 && gpu.memory_bytes == 6 && gpu.clock_hertz == 7.5 &&
              gpu.memory_bytes_per_second == 8.5);
  const GpuInfo no_gpu;
  EXPECT_TRUE(no_gpu.compute_capability == 0 && no_gpu.sm_count == 0 && no_gpu.shared_bytes_per_sm == 0 &&
              no_gpu.shared_bytes_per_block == 0 && no_gpu.l2_bytes == 0 && no_gpu.memory_bytes == 0 &&
              no_gpu.clock_hertz == 0 && no_gpu.memory_bytes_per_second == 0);
}

}  // namespace
}  // namespace estoc
