// The backward kernels as entries of the manifest.
#include "core/manifest.hpp"
#include "core/workspace.hpp"
#include "cuda/pdl.hpp"
#include "cuda/repack.hpp"
#include "ops/attention/cuda/cost_model.hpp"
#include "ops/attention/cuda/tensor_maps.hpp"
#include "ops/attention/cuda/tiling.hpp"

namespace estoc::detail {
namespace {

class TiledBackward : public Kernel<AttentionBackwardProblem> {
 public:
  TiledBackward(TensorCore core, DType type, const AttentionShape& shape, int shared_bytes, std::string description)
      : Kernel(attention_name(core == TensorCore::wgmma ? "sm90_attention_backward" : "sm80_attention_backward", type,
                              shape),
               Device::Kind::cuda, std::move(description)),
        core_(core),
        type_(type),
        shape_(shape),
        shared_bytes_(shared_bytes) {}

  [[nodiscard]] bool considers(const AttentionBackwardProblem& problem) const override {
    return problem.q.first.type == type_;
  }

  [[nodiscard]] std::string refusal(const AttentionBackwardProblem& problem) const override {
    const DType of_d_o = problem.gradients.o.first.type;
    if (of_d_o != type_) return message("do is ", of_d_o, ", but it must have q's type");
    return shape_refusal(problem, shape_, shared_bytes_);
  }

  [[nodiscard]] std::vector<Offer> offers(const AttentionBackwardProblem& problem) const final {
    // The forward pass has two products. Hopper's backward pass has five, and the two passes on mma.sync have seven.
    const double products = core_ == TensorCore::wgmma ? 5 : 7;
    const AttentionCost forward(problem, shape_, make_tiling(problem, shape_, Side::queries, false), core_, 1);
    WorkspaceArena arena(nullptr);
    take_row_terms(problem, arena);
    take_more(problem, arena);
    return {{.microseconds = products / 2 * forward.ordered_microseconds({}), .workspace_bytes = arena.used()}};
  }

 protected:
  [[nodiscard]] DType type() const { return type_; }
  [[nodiscard]] const AttentionShape& shape() const { return shape_; }

  /// All but the tiling.
  static BackwardParams params_of(const AttentionBackwardProblem& problem, WorkspaceArena& arena) {
    const AttentionBackwardProblem::Gradients& gradients = problem.gradients;
    return {.problem = static_cast<const AttentionProblem&>(problem),
            .scales = ScoreScales(problem),
            .q = query_rows(problem, problem.q, problem.head_size),
            .k = key_rows(problem, problem.k, problem.head_size),
            .v = key_rows(problem, problem.v, problem.value_size),
            .d_o = query_rows(problem, gradients.o, problem.value_size),
            .d_q = query_rows(problem, gradients.q, problem.head_size),
            .d_k = key_rows(problem, gradients.k, problem.head_size),
            .d_v = key_rows(problem, gradients.v, problem.value_size),
            .row_terms = take_row_terms(problem, arena)};
  }

  template <class Params>
  static void launch_tiles(const AttentionInstance<Params>& instance, const Params& params, int most_ctas,
                           Stream stream) {
    Launch launched = instance.cta;
    launched.grid = {min(params.tiling.tiles, most_ctas > 0 ? static_cast<unsigned>(most_ctas) : UINT32_MAX)};
    launched.stream = static_cast<cudaStream_t>(stream);
    launched.dependent = supports_pdl(params.problem.device);
    instance.launch(launched, params);
  }

 private:
  virtual void take_more(const AttentionProblem& /*problem*/, WorkspaceArena& /*arena*/) const {}

  static HeadRows take_row_terms(const AttentionProblem& problem, WorkspaceArena& arena) {
    constexpr std::int64_t token_bytes = sizeof(RowTerms);
    const std::int64_t head_bytes = problem.queries.rows * token_bytes;
    return {.data = static_cast<std::byte*>(arena.take(problem.queries.batches * problem.heads * head_bytes)),
            .batch_bytes = problem.heads * head_bytes,
            .token_bytes = token_bytes,
            .head_bytes = head_bytes};
  }

  TensorCore core_;
  DType type_;
  AttentionShape shape_;
  int shared_bytes_;
};

class HopperBackward final : public TiledBackward {
 public:
  HopperBackward(DType type, const AttentionInstance<HopperBackwardParams>& instance)
      : TiledBackward(TensorCore::wgmma, type, instance.shape, instance.cta.shared_bytes,
                      "One pass over tiles of keys by TMA and wgmma, which add to dq in a fixed order; sm_90"),
        instance_(instance) {}

  [[nodiscard]] std::string refusal(const AttentionBackwardProblem& problem) const override {
    WorkspaceArena none(nullptr);
    const BackwardParams params = params_of(problem, none);
    return first_reason({hopper_refusal(problem), TiledBackward::refusal(problem),
                         tma_refusal("q", params.q, problem.queries, problem.heads),
                         tma_refusal("k", params.k, problem.keys, problem.kv_heads),
                         tma_refusal("v", params.v, problem.keys, problem.kv_heads),
                         tma_refusal("do", params.d_o, problem.queries, problem.heads),
                         store_refusal("dq", params.d_q, type()), store_refusal("dk", params.d_k, type()),
                         store_refusal("dv", params.d_v, type())});
  }

  void run(const AttentionBackwardProblem& problem, const Schedule& /*schedule*/,
           const Resources& resources) const override {
    WorkspaceArena arena(resources.workspace);
    HopperBackwardParams params{params_of(problem, arena)};
    const std::int64_t blocks = step_tiling(problem).tiles;
    params.sums = take_sums(problem, arena);
    params.sharing = {.counter = params.sums.turns + blocks, .draws_first = true};
    params.tiling = make_tiling(problem, shape(), Side::keys, false);
    params.tiling.descends = starts_at_last_keys(problem, params.tiling);
    // Tiles of one head wait for one another's turns, so even equal ones are mixed with those of other heads.
    // Their sums are written as well as read, and measure best in a third of the usual room.
    const std::int64_t token_bytes = 3 * (2 * (problem.head_size + problem.value_size) + 4 * shape().head_size);
    // Where the longest go first, those of every head must.
    params.tiling.section_tokens = params.tiling.descends
                                       ? section_tokens(problem, static_cast<double>(token_bytes * problem.group()))
                                       : UINT32_MAX;
    params.q_map = map_of(params.q, problem.queries, problem.heads, 1, shape().step_tokens);
    params.d_o_map = map_of(params.d_o, problem.queries, problem.heads, 1, shape().step_tokens);
    params.k_map = map_of(params.k, problem.keys, problem.kv_heads, 1, shape().tile_rows);
    params.v_map = map_of(params.v, problem.keys, problem.kv_heads, 1, shape().tile_rows);
    constexpr int rows = QuerySums::map_rows;
    constexpr int columns = QuerySums::map_columns;
    params.sums_map =
        make_tensor_map({params.sums.blocks, rows, columns, columns, blocks, std::int64_t{rows} * columns},
                        {rows, columns, sizeof(float)});

    clear_counters(params.sums.turns, blocks + 1, resources.stream);
    compute_row_terms(problem, params.row_terms, resources.stream);
    launch_tiles(instance_, params, usable_sms(problem), resources.stream);
    params.sharing = {};
    params.tiling = step_tiling(problem);
    round_query_sums(params, params.sums, resources.stream);
  }

  void preload(Device gpu) const override {
    if (gpu_info(gpu.index).compute_capability == 90) instance_.preload();
  }

 private:
  /// Under a causal mask the first keys make the longest tiles, so they had best go first. But then a head's tiles all
  /// end together, and in each wave they queue for their turns again. That costs more unless the waves are few.
  /// The choice sets the order of the additions, so it ignores `max_sms`.
  [[nodiscard]] bool starts_at_last_keys(const AttentionProblem& problem, const Tiling& tiling) const {
    const std::int64_t queries =
        ceil_div(problem.queries.batches * problem.queries.rows, max(problem.queries.count, 1));
    const std::int64_t longest_steps = ceil_div(queries, shape().step_tokens) * problem.group();
    const std::int64_t queue = min(ceil_div(queries, shape().tile_rows), 20);
    const std::int64_t waves = ceil_div(tiling.tiles, gpu_info(problem.device.index).sm_count);
    return 2 * waves * queue > longest_steps || problem.right == unbounded_side;
  }

  /// A tile for each block of the sums.
  [[nodiscard]] Tiling step_tiling(const AttentionProblem& problem) const {
    return make_tiling(problem, {.tile_rows = shape().step_tokens}, Side::queries, false);
  }

  /// The tile counter follows the turns.
  QuerySums take_sums(const AttentionProblem& problem, WorkspaceArena& arena) const {
    const std::int64_t blocks = step_tiling(problem).tiles;
    const bool is_packed = problem.queries.form == Sequences::Form::packed;
    return {.blocks = static_cast<QuerySums::Block*>(arena.take(blocks * std::int64_t{sizeof(QuerySums::Block)})),
            .turns = static_cast<std::uint32_t*>(arena.take((blocks + 1) * std::int64_t{sizeof(std::uint32_t)})),
            .heads = static_cast<int>(problem.heads),
            .step_queries = shape().step_tokens,
            .sequence_steps = is_packed ? 1 : static_cast<int>(ceil_div(problem.queries.rows, shape().step_tokens))};
  }

  void take_more(const AttentionProblem& problem, WorkspaceArena& arena) const override { take_sums(problem, arena); }

  AttentionInstance<HopperBackwardParams> instance_;
};

class Sm80Backward final : public TiledBackward {
 public:
  Sm80Backward(DType type, const Sm80BackwardInstance& instance)
      : TiledBackward(TensorCore::mma_sync, type, instance.keys.shape,
                      max(instance.queries.cta.shared_bytes, instance.keys.cta.shared_bytes),
                      "Any options and strides, in a pass for dq and one for dk and dv, by mma.sync; sm_80 and later"),
        instance_(instance) {}

  void run(const AttentionBackwardProblem& problem, const Schedule& /*schedule*/,
           const Resources& resources) const override {
    WorkspaceArena arena(resources.workspace);
    BackwardParams params = params_of(problem, arena);
    compute_row_terms(problem, params.row_terms, resources.stream);
    for (const Side side : {Side::queries, Side::keys}) {
      params.tiling = make_tiling(problem, shape(), side, false);
      launch_tiles(side == Side::queries ? instance_.queries : instance_.keys, params, problem.limits.max_sms,
                   resources.stream);
    }
  }

 private:
  Sm80BackwardInstance instance_;
};

}  // namespace

void add_gpu_attention_backward(Manifest& manifest) {
  for (const auto& instance : hopper_attention_backward_bf16()) manifest.add<HopperBackward>(DType::bf16, instance);
  for (const auto& instance : hopper_attention_backward_f16()) manifest.add<HopperBackward>(DType::f16, instance);
  for (const auto& instance : sm80_attention_backward_bf16()) manifest.add<Sm80Backward>(DType::bf16, instance);
  for (const auto& instance : sm80_attention_backward_f16()) manifest.add<Sm80Backward>(DType::f16, instance);
}

}  // namespace estoc::detail
