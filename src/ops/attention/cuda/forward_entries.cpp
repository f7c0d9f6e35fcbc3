// The forward kernels as entries of the manifest.
#include <utility>

#include <estoc/numeric/fast_divisor.hpp>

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

/// What the families share: their schedules, and their scratch memory.
template <class Params>
class TiledAttention : public Kernel<AttentionProblem> {
 public:
  TiledAttention(TensorCore core, DType type, const AttentionInstance<Params>& instance, std::string description,
                 std::string_view suffix = "")
      : Kernel(attention_name(core == TensorCore::wgmma ? "sm90_attention" : "sm80_attention", type, instance.shape)
                   .append(suffix),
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
    add({}, cost.ordered_microseconds({}));
    for (const int split : {2, 3, 4, 6, 8, 12, largest_cluster}) {
      if (split <= cost.most_pieces() && can_split(problem, tiling, split))
        add({.split = split}, cost.ordered_microseconds({.split = split}));
    }
    // Each CTA leaves one piece, so they all run at once.
    const int per_sm = static_cast<int>(usable_sms(problem) / tiling.tiles);
    for (int slices = min(per_sm, cost.most_pieces()); slices > 1 && 8 * slices >= min(per_sm, cost.most_pieces());
         slices /= 2) {
      add({.slices = slices}, cost.ordered_microseconds({.slices = slices}));
    }
    // Stream-K counts the steps of all the tiles in 32 bits.
    constexpr int finest_step = 16;
    const std::int64_t units = tiling.head_tiles.divide(tiling.tiles) * (problem.keys.capacity / finest_step + 16);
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
    launched.cluster = {static_cast<unsigned>(params.sharing.cluster())};
    // The kernel after a merge starts while its SMs are unevenly full, and some would get two of its CTAs.
    if (params.sharing.split_tiles != nullptr && std::cmp_less_equal(launched.grid.x, usable_sms(problem))) {
      const GpuInfo& gpu = gpu_info(problem.device.index);
      launched.shared_bytes = max(launched.shared_bytes, static_cast<int>(gpu.shared_bytes_per_sm / 2));
    }
    launched.stream = static_cast<cudaStream_t>(resources.stream);
    launched.dependent = supports_pdl(problem.device);
    if (params.sharing.counter != nullptr) clear_counters(params.sharing.counter, 1, resources.stream);
    instance_.launch(launched, params);
    if (params.sharing.split_tiles != nullptr) merge_pieces(params, launched.grid.x, resources.stream);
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

  /// Tiles whose lengths the host knows, and which are all in one section, are sorted. Dealing them is then as good as
  /// drawing them, and spares the kernel that clears the counter.
  static bool needs_counter(const AttentionProblem& problem, const Tiling& tiling) {
    const std::int64_t tokens_read = problem.queries.count * head_tiles(tiling) * problem.keys.capacity;
    return problem.has_lengths_on_device() || (has_unequal_tiles(problem) && tokens_read > tiling.section_tokens);
  }

  /// Only the kernels with few rows leave registers for a second.
  [[nodiscard]] int ctas_per_sm(const AttentionProblem& problem) const {
    const bool fits_two = 2 * (instance_.cta.shared_bytes + 1024) <= gpu_info(problem.device.index).shared_bytes_per_sm;
    return fits_two && shape().tile_rows == decode_rows && problem.limits.max_sms == 0 ? 2 : 1;
  }

  [[nodiscard]] int workers(const AttentionProblem& problem, const Tiling& tiling) const {
    return usable_sms(problem) * ctas_per_sm(problem) / head_tiles(tiling);
  }

  /// Hopper's kernel is persistent. The other's CTAs are many, and the GPU deals them out as earlier ones end.
  [[nodiscard]] std::int64_t ctas(const AttentionProblem& problem, const Tiling& tiling,
                                  const Schedule& schedule) const {
    if (schedule.stream_k) return workers(problem, tiling) * head_tiles(tiling);
    if (schedule.slices > 1) return tiling.tiles * schedule.slices;
    const bool is_bounded = core_ == TensorCore::wgmma || problem.limits.max_sms > 0;
    return (is_bounded ? min(tiling.tiles, usable_sms(problem) / schedule.split) : tiling.tiles) * schedule.split;
  }

  Sharing share(const AttentionProblem& problem, const Tiling& tiling, const Schedule& schedule,
                WorkspaceArena& arena) const {
    Sharing sharing{.sharers = FastDivisor(static_cast<std::uint32_t>(schedule.split * schedule.slices))};
    const std::int64_t grid = ctas(problem, tiling, schedule);
    if (!schedule.stream_k && schedule.slices == 1) {
      if (core_ == TensorCore::wgmma && tiling.tiles > grid && needs_counter(problem, tiling)) {
        sharing.counter = static_cast<std::uint32_t*>(arena.take(sizeof(std::uint32_t)));
      }
      return sharing;
    }
    if (schedule.stream_k) sharing.workers = workers(problem, tiling);
    sharing.split_tiles = static_cast<SplitTile*>(arena.take(grid * std::int64_t{sizeof(SplitTile)}));
    const std::int64_t tokens = min(tiling.tokens.divisor(), problem.queries.capacity);
    const auto floats = [&](std::int64_t columns) {
      const std::int64_t heads = tiling.heads.divisor();
      void* const data = arena.take(2 * grid * tokens * heads * columns * std::int64_t{sizeof(float)});
      return HeadRows::of_floats(data, tokens, heads, columns);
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

class Sm80Forward : public TiledAttention<ForwardParams> {
 public:
  Sm80Forward(DType type, const AttentionInstance<ForwardParams>& instance,
              std::string description = "Any options and strides, by cp.async and mma.sync; sm_80 and later",
              std::string_view suffix = "")
      : TiledAttention(TensorCore::mma_sync, type, instance, std::move(description), suffix) {}
};

class Decode final : public Sm80Forward {
 public:
  Decode(DType type, DType of_cache, const AttentionInstance<ForwardParams>& instance)
      : Sm80Forward(type, instance,
                    "Decoding by cp.async and mma.sync, with keys of its own for each warp; sm_80 and later",
                    of_cache == type ? "" : "_e4m3"),
        of_cache_(of_cache) {}

  [[nodiscard]] std::string refusal(const AttentionProblem& problem) const override {
    const auto vectors_refusal = [](std::string_view name, const HeadRows& rows, DType type) {
      if (rows.type != type) return message(name, " is ", rows.type, ", but it must be ", type);
      if (rows.aligned && rows.columns * rows.element_bytes % 16 == 0) return std::string();
      return message(name, "'s rows must be contiguous, and start and end on 16 bytes");
    };
    return first_reason({TiledAttention::refusal(problem),
                         vectors_refusal("q", query_rows(problem, problem.q, problem.head_size), type()),
                         vectors_refusal("k", key_rows(problem, problem.k, problem.head_size), of_cache_),
                         vectors_refusal("v", key_rows(problem, problem.v, problem.value_size), of_cache_)});
  }

 private:
  /// Other cards' code is made from the PTX for sm_80, which has no clusters. A cluster takes only one tile.
  [[nodiscard]] bool can_split(const AttentionProblem& problem, const Tiling& tiling, int split) const override {
    const int most_ctas = problem.limits.max_sms > 0 ? usable_sms(problem) : most_tokens;
    return gpu_info(problem.device.index).compute_capability == 90 && std::int64_t{tiling.tiles} * split <= most_ctas &&
           capacity_.get(instance().count_clusters, instance().cta, split, problem.device.index) > 0;
  }

  ClusterCapacity capacity_;
  DType of_cache_;
};

}  // namespace

void add_gpu_attention(Manifest& manifest) {
  for (const auto& instance : hopper_attention_bf16()) manifest.add<HopperForward>(DType::bf16, instance);
  for (const auto& instance : hopper_attention_f16()) manifest.add<HopperForward>(DType::f16, instance);
  for (const auto& instance : sm80_attention_bf16()) manifest.add<Sm80Forward>(DType::bf16, instance);
  for (const auto& instance : sm80_attention_f16()) manifest.add<Sm80Forward>(DType::f16, instance);
  for (const DType type : {DType::bf16, DType::f16}) {
    const auto wide = type == DType::f16 ? decode_attention_f16() : decode_attention_bf16();
    for (const auto& instance : wide) manifest.add<Decode>(type, type, instance);
    for (const auto& instance : decode_attention_e4m3()) manifest.add<Decode>(type, DType::e4m3, instance);
  }
}

}  // namespace estoc::detail
