// The forward kernels as entries of the manifest.
#include "core/manifest.hpp"
#include "core/workspace.hpp"
#include "cuda/cluster_capacity.hpp"
#include "cuda/pdl.hpp"
#include "cuda/repack.hpp"
#include "ops/attention/cuda/cost_model.hpp"
#include "ops/attention/cuda/tensor_maps.hpp"
#include "ops/attention/cuda/tiling.hpp"

namespace estoc::detail {
namespace {

/// What both families share: their schedules, and their scratch memory.
template <class Params>
class TiledAttention : public Kernel<AttentionProblem> {
 public:
  TiledAttention(TensorCore core, DType type, const AttentionInstance<Params>& instance, std::string description)
      : Kernel(attention_name(core == TensorCore::wgmma ? "sm90_attention" : "sm80_attention", type, instance.shape),
               Device::Kind::cuda, std::move(description)),
        core_(core),
        type_(type),
        instance_(instance) {}

  [[nodiscard]] bool considers(const AttentionProblem& problem) const override { return problem.q.first.type == type_; }

  [[nodiscard]] std::string refusal(const AttentionProblem& problem) const override {
    return shape_refusal(problem, shape(), instance_.cta.shared_bytes);
  }

  [[nodiscard]] std::vector<Offer> offers(const AttentionProblem& problem) const final {
    const Tiling tiling = make_tiling(problem, shape(), Side::queries, true);
    const AttentionCost cost(problem, shape(), tiling, core_, ctas_per_sm(problem));
    std::vector<Offer> all;
    const auto add = [&](const Schedule& schedule, double microseconds) {
      WorkspaceArena arena(nullptr);
      share(problem, tiling, schedule, arena);
      all.push_back({schedule, microseconds, arena.used()});
    };
    add({}, cost.ordered_microseconds(1));
    for (int split = 2; split <= cost.longest() && can_split(problem, tiling, split); split *= 2) {
      add({.split = split}, cost.ordered_microseconds(split));
    }
    // Stream-K counts the steps of all the tiles in 32 bits.
    const std::int64_t units =
        tiling.head_tiles.divide(tiling.tiles) * (problem.keys.capacity / shape().step_tokens + 3);
    if (workers(problem, tiling) > 1 && units <= most_tokens) {
      add({.stream_k = true}, cost.stream_k_microseconds(workers(problem, tiling) * head_tiles(tiling)));
    }
    return all;
  }

  void run(const AttentionProblem& problem, const Schedule& schedule, const Resources& resources) const final {
    Params params;
    params.problem = problem;
    params.scales = ScoreScales(problem);
    params.tiling = make_tiling(problem, shape(), Side::queries, true);
    WorkspaceArena arena(resources.workspace);
    params.sharing = share(problem, params.tiling, schedule, arena);
    params.q = query_rows(problem, problem.q, problem.head_size);
    params.k = key_rows(problem, problem.k, problem.head_size);
    params.v = key_rows(problem, problem.v, problem.value_size);
    params.output = {query_rows(problem, problem.o, problem.value_size), query_rows(problem, problem.lse, 1)};
    complete(params);

    Launch launched = instance_.cta;
    launched.grid = {static_cast<unsigned>(ctas(problem, params.tiling, schedule))};
    launched.cluster = {static_cast<unsigned>(schedule.split)};
    launched.stream = static_cast<cudaStream_t>(resources.stream);
    launched.dependent = supports_pdl(problem.device);
    if (params.sharing.counter != nullptr) clear_counters(params.sharing.counter, 1, resources.stream);
    instance_.launch(launched, params);
    if (schedule.stream_k) merge_pieces(params, resources.stream);
  }

 protected:
  [[nodiscard]] DType type() const { return type_; }
  [[nodiscard]] const AttentionShape& shape() const { return instance_.shape; }
  [[nodiscard]] const AttentionInstance<Params>& instance() const { return instance_; }

 private:
  [[nodiscard]] virtual bool can_split(const AttentionProblem& /*problem*/, const Tiling& /*tiling*/,
                                       int /*split*/) const {
    return false;
  }
  virtual void complete(Params& /*params*/) const {}

  static int head_tiles(const Tiling& tiling) { return static_cast<int>(tiling.head_tiles.divisor()); }

  /// Only CTAs of one warpgroup leave registers for a second.
  [[nodiscard]] int ctas_per_sm(const AttentionProblem& problem) const {
    const bool fits_two = 2 * (instance_.cta.shared_bytes + 1024) <= gpu_info(problem.device.index).shared_bytes_per_sm;
    return fits_two && instance_.cta.block.x <= 128 && problem.limits.max_sms == 0 ? 2 : 1;
  }

  [[nodiscard]] int workers(const AttentionProblem& problem, const Tiling& tiling) const {
    return usable_sms(problem) * ctas_per_sm(problem) / head_tiles(tiling);
  }

  /// Hopper's kernel is persistent. The other's CTAs are many, and the GPU deals them out as earlier ones end.
  [[nodiscard]] std::int64_t ctas(const AttentionProblem& problem, const Tiling& tiling,
                                  const Schedule& schedule) const {
    if (schedule.stream_k) return workers(problem, tiling) * head_tiles(tiling);
    const bool is_bounded = core_ == TensorCore::wgmma || problem.limits.max_sms > 0;
    return (is_bounded ? min(tiling.tiles, usable_sms(problem) / schedule.split) : tiling.tiles) * schedule.split;
  }

  Sharing share(const AttentionProblem& problem, const Tiling& tiling, const Schedule& schedule,
                WorkspaceArena& arena) const {
    Sharing sharing{.split = schedule.split};
    const std::int64_t grid = ctas(problem, tiling, schedule);
    if (!schedule.stream_k) {
      if (core_ == TensorCore::wgmma && has_unequal_tiles(problem) && tiling.tiles > grid) {
        sharing.counter = static_cast<std::uint32_t*>(arena.take(sizeof(std::uint32_t)));
      }
      return sharing;
    }
    sharing.workers = workers(problem, tiling);
    sharing.split_tiles = static_cast<SplitTile*>(arena.take(grid * std::int64_t{sizeof(SplitTile)}));
    const std::int64_t tokens = min(tiling.tokens.divisor(), problem.queries.capacity);
    const auto floats = [&](std::int64_t columns) {
      void* const data =
          arena.take(2 * tokens * sharing.workers * problem.heads * columns * std::int64_t{sizeof(float)});
      return HeadRows::of_floats(data, tokens, problem.heads, columns);
    };
    sharing.pieces = {floats(round_up(problem.value_size, 8)), floats(1)};
    return sharing;
  }

  TensorCore core_;
  DType type_;
  AttentionInstance<Params> instance_;
};

class HopperForward final : public TiledAttention<HopperForwardParams> {
 public:
  HopperForward(DType type, const AttentionInstance<HopperForwardParams>& instance)
      : TiledAttention(TensorCore::wgmma, type, instance,
                       instance.shape.is_latent()
                           ? "Latent attention by TMA and wgmma, with the output's columns in two warpgroups; sm_90"
                           : "Persistent, by TMA and wgmma, with warpgroups in ping-pong; sm_90") {}

  [[nodiscard]] std::string refusal(const AttentionProblem& problem) const override {
    return first_reason(
        {hopper_refusal(problem), TiledAttention::refusal(problem),
         box_keys(problem) < 8 ? message("a page has ", problem.keys.rows, " tokens, but it must have a multiple of 8")
                               : "",
         tma_refusal("q", query_rows(problem, problem.q, problem.head_size), problem.queries, problem.heads),
         tma_refusal("k", key_rows(problem, problem.k, problem.head_size), problem.keys, problem.kv_heads),
         tma_refusal("v", key_rows(problem, problem.v, problem.value_size), problem.keys, problem.kv_heads),
         store_refusal("o", query_rows(problem, problem.o, problem.value_size), type())});
  }

  void preload(Device gpu) const override {
    if (gpu_info(gpu.index).compute_capability == 90) instance().preload();
  }

 private:
  [[nodiscard]] int box_keys(const AttentionProblem& problem) const {
    const bool is_paged = problem.keys.form == Sequences::Form::paged;
    return static_cast<int>(gcd(is_paged ? problem.keys.rows : 0, shape().step_tokens));
  }

  void complete(HopperForwardParams& params) const override {
    const AttentionProblem& problem = params.problem;
    const auto tokens = static_cast<int>(params.tiling.tokens.divisor());
    params.box_keys = box_keys(problem);
    params.q_map =
        map_of(params.q, problem.queries, problem.heads, static_cast<int>(params.tiling.heads.divisor()), tokens);
    params.k_map = map_of(params.k, problem.keys, problem.kv_heads, 1, params.box_keys);
    params.v_map = map_of(params.v, problem.keys, problem.kv_heads, 1, params.box_keys);
    // Keys that only one tile of queries reads need not stay in L2.
    params.eviction = problem.queries.capacity <= tokens ? arch::Eviction::first : arch::Eviction::normal;
  }
};

class Sm80Forward final : public TiledAttention<ForwardParams> {
 public:
  Sm80Forward(DType type, const AttentionInstance<ForwardParams>& instance)
      : TiledAttention(TensorCore::mma_sync, type, instance,
                       instance.shape.tile_rows == 16
                           ? "Decoding by cp.async and mma.sync, with the keys shared among the warps; sm_80 and later"
                           : "Any options and strides, by cp.async and mma.sync; sm_80 and later") {}

 private:
  /// Other cards' code is made from the PTX for sm_80, which has no clusters.
  [[nodiscard]] bool can_split(const AttentionProblem& problem, const Tiling& tiling, int split) const override {
    constexpr int largest_cluster = 16;
    return gpu_info(problem.device.index).compute_capability == 90 &&
           split <= min(largest_cluster, usable_sms(problem)) && std::int64_t{tiling.tiles} * split <= most_tokens &&
           capacity_.get(instance().count_clusters, instance().cta, split, problem.device.index) > 0;
  }

  ClusterCapacity capacity_;
};

}  // namespace

void add_gpu_attention(Manifest& manifest) {
  for (const auto& instance : hopper_attention_bf16()) manifest.add<HopperForward>(DType::bf16, instance);
  for (const auto& instance : hopper_attention_f16()) manifest.add<HopperForward>(DType::f16, instance);
  for (const auto& instance : sm80_attention_bf16()) manifest.add<Sm80Forward>(DType::bf16, instance);
  for (const auto& instance : sm80_attention_f16()) manifest.add<Sm80Forward>(DType::f16, instance);
}

}  // namespace estoc::detail
