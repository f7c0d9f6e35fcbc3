#include "bench/gemm_trial.hpp"

#include <algorithm>
#include <memory>

#include <estoc/grouped_gemm.hpp>
#include <estoc/quantize.hpp>

#include "bench/gemm_peer.hpp"
#include "bench/sweep.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

using Operands = std::shared_ptr<const GemmOperands>;

/// `gemm`, or `grouped_gemm`, on some operands with some settings.
struct GemmCall {
  Operands operands;
  GemmOptions settings;
  std::optional<Groups> groups = operands->groups();

  [[nodiscard]] GemmPlan plan(int index) const {
    const GemmCopy& copy = (*operands)[index];
    return {copy.a.operand(), copy.b.operand(), copy.d.matrix().operand(), operands->options(index, settings)};
  }

  [[nodiscard]] std::vector<Candidate> candidates() const {
    const auto& [a, b, d] = (*operands)[0];
    const GemmOptions options = operands->options(0, settings);
    if (groups) return grouped_gemm_candidates(a.operand(), b.operand(), d.matrix().operand(), *groups, options);
    return gemm_candidates(a.operand(), b.operand(), d.matrix().operand(), options);
  }

  [[nodiscard]] Candidate choice() const { return groups ? candidates().at(0) : plan(0).choice(); }

  [[nodiscard]] Provider provider() const {
    Provider made{.call = settings.kernel.empty() || groups ? plain_calls() : planned_calls()};
    operands->judge(made);
    return made;
  }

  void record(TuningTable& table, double microseconds) const {
    const auto& [a, b, d] = (*operands)[0];
    table.record(a.operand(), b.operand(), d.matrix().operand(), operands->options(0, settings), microseconds);
  }

  /// The options are made beforehand, so that the host's time is the library's alone.
  [[nodiscard]] std::function<void(int)> plain_calls() const {
    std::vector<GemmOptions> options;
    while (std::ssize(options) < operands->copies()) {
      options.push_back(operands->options(static_cast<int>(options.size()), settings));
    }
    return [*this, options](int index) {
      const auto& [a, b, d] = (*operands)[index];
      const GemmOptions& own = options[static_cast<std::size_t>(index)];
      if (groups) return grouped_gemm(a.operand(), b.operand(), d.matrix().operand(), *groups, own);
      gemm(a.operand(), b.operand(), d.matrix().operand(), own);
    };
  }

  /// Each plain call would look a named kernel up again, so those run through plans, made when first needed.
  [[nodiscard]] std::function<void(int)> planned_calls() const {
    return [*this, plans = std::make_shared<std::vector<std::optional<GemmPlan>>>(operands->copies())](int index) {
      std::optional<GemmPlan>& own = (*plans)[static_cast<std::size_t>(index)];
      if (!own) own = plan(index);
      own->run();
    };
  }

  /// For `Trial::add`.
  Provider operator()() const { return as_planned(*this); }
};

Provider on_sm80_kernel(const GemmCall& call) {
  for (const Candidate& candidate : call.candidates()) {
    if (candidate.name.starts_with("sm80_")) return with_kernel(call, candidate);
  }
  return {.refusal = "no candidate is an sm_80 kernel"};
}

/// What SwiGLU into FP8 costs without the fused epilogue: a product into bf16, and then the quantiser.
Provider unfused(BenchDevice& device, const GemmCall& call) {
  const Operands& operands = call.operands;
  GemmShape plain = operands->shape();
  plain.activation = Activation::none;
  plain.output = DType::bf16;
  const std::vector<GuardedOutput> staged = guarded_outputs(device, plain.stored_d(), operands->copies());
  GemmOptions first = operands->options(0, call.settings);
  first.activation = Activation::none;
  const QuantizeOptions second{
      .reciprocal = true, .stream = first.stream, .max_threads = first.max_threads, .swiglu = true};
  Provider provider{.call = [=](int index) {
    const auto& [a, b, d] = (*operands)[index];
    const View& wide = staged[static_cast<std::size_t>(index)].view();
    gemm(a.operand(), b.operand(), wide, first);
    quantize(wide, d.matrix().scaled.value(), second);
  }};
  operands->judge(provider, DType::bf16);
  return provider;
}

/// The other ways to ask for the same result that the shape allows.
void add_alternatives(Trial& trial, BenchDevice& device, const GemmCall& call) {
  const GemmShape& shape = call.operands->shape();
  if (!call.groups || !shape.groups) {
    const bool fused = shape.activation == Activation::swiglu && is_fp8(shape.output_type());
    if (fused) trial.add("estoc-unfused", Role::variant, [&] { return unfused(device, call); });
    return;
  }
  const std::vector<std::int64_t>& sizes = shape.groups->sizes;
  const auto aligned = [](std::int64_t size) { return size % group_alignment == 0; };
  if (call.groups->kind == GroupKind::counts) {
    trial.add("estoc-no-hint", Role::variant,
              GemmCall{call.operands, call.settings, Groups::counts(call.groups->values)});
  } else if (call.groups->kind == GroupKind::ends && std::all_of(sizes.begin(), sizes.end(), aligned)) {
    const Groups ids = upload_groups(device, {GroupKind::group_ids, sizes}, shape.m);
    trial.add("estoc-group-ids", Role::variant, GemmCall{call.operands, call.settings, ids});
  }
}

Provider baseline_provider(BenchDevice& device, const GemmShape& shape, const GemmOptions& settings) {
  const GemmCall call{std::make_shared<const GemmOperands>(device, shape), settings};
  Provider provider = call();
  provider.load = call.operands->load();
  return provider;
}

/// The plain product of the same extents: in the activations' type on a GPU, and in f32 on the CPU.
GemmShape dense_counterpart(const GemmShape& shape, const BenchDevice& device) {
  GemmShape dense{.m = shape.m, .n = shape.n, .k = shape.k, .batches = shape.batches};
  if (!device.on_gpu()) return dense;
  dense.type = shape.type;
  dense.math = shape.math;
  dense.a.scaling = dense.b.scaling = {per_tensor};
  return dense;
}

/// No peer takes narrow or sparse weights. It then does a dense job on operands of its own, under a name that says so.
void add_peer(Trial& trial, BenchDevice& device, GemmPeer& peer, Operands operands) {
  const GemmShape shape = operands->shape();
  const bool same_job = !shape.codes && shape.preparation == Preparation::none;
  const GemmShape dense = dense_counterpart(shape, device);
  const std::string name = same_job ? peer.name() : text("{}-dense-{}", peer.name(), name_of(dense.type));
  try {
    if (!same_job) operands = std::make_shared<const GemmOperands>(device, dense);
    for (Provider& provider : peer.gemm(operands)) {
      provider.name = name;
      if (!same_job) provider.load = operands->load();
      trial.providers.push_back(std::move(provider));
    }
  } catch (const std::exception& refusal) {
    trial.providers.push_back({.name = name, .role = Role::peer, .refusal = refusal.what()});
  }
}

void add_host_times(Trial& trial, BenchDevice& device, const GemmCall& call) {
  const auto add_with = [&](const std::string& name, const std::function<void(int)>& instead) {
    trial.add(name, Role::variant, call);
    trial.providers.back().call = instead;
  };
  trial.providers.push_back({.name = "empty-launch-host", .role = Role::variant, .call = [&device](int /*copy*/) {
                               device.launch_nothing();
                             }});
  add_with("estoc-host", [rotating = call().call](int /*copy*/) { rotating(0); });
  trial.add("estoc-host-rotating", Role::variant, call);
  if (!call.groups) add_with("estoc-host-plan", [plan = call.plan(0)](int /*copy*/) { plan.run(); });
}

Trial gemm_trial(BenchDevice& device, const GemmShape& shape, const Yardsticks& yardsticks,
                 const ProviderOptions& asked) {
  const PeerLoader library = device.on_gpu() ? load_cublaslt : load_openblas;
  GemmPeer* const peer = asked.peers == nullptr || shape.groups ? nullptr : asked.peers->get<GemmPeer>(library);
  const GemmCall call{std::make_shared<const GemmOperands>(device, shape),
                      {.stream = device.stream(), .max_threads = asked.threads}};
  Trial trial{.load = call.operands->load(), .host_time = asked.host_time};
  if (asked.host_time) {
    GemmCall tuned = call;
    tuned.settings.tuning = asked.tuning;
    add_host_times(trial, device, tuned);
    return trial;
  }

  trial.add("estoc", Role::estoc, call);
  if (asked.has_variant("constant-b")) {
    GemmCall promised = call;
    promised.settings.constant_b = true;
    trial.add("estoc-constant-b", Role::variant, promised);
  }
  add_tuned(trial, call, asked);
  add_alternatives(trial, device, call);
  if (yardsticks.sm80) trial.add("estoc-sm80", Role::variant, [&] { return on_sm80_kernel(call); });
  for (const Baseline& baseline : yardsticks.baselines) {
    trial.add(baseline.provider, Role::variant,
              [&] { return baseline_provider(device, baseline.shape, call.settings); });
  }
  if (peer != nullptr) add_peer(trial, device, *peer, call.operands);
  add_sweep(trial, call, asked);
  if (call.groups) trial.tuning_for = nullptr;  // The best kernel depends on group sizes, which no table holds.
  return trial;
}

/// Poisons and checks the outputs of them all.
Provider judged_as_list(const std::vector<Operands>& list, const std::function<void(int)>& call) {
  std::vector<Provider> items(list.size());
  for (std::size_t item = 0; item < list.size(); ++item) list[item]->judge(items[item]);
  const auto poison = [items] {
    for (const Provider& item : items) item.poison();
  };
  const auto check = [items] {
    Verdict verdict;
    for (std::size_t item = 0; item < items.size(); ++item) verdict.include(items[item].check(), text("item {}", item));
    return verdict;
  };
  return {.call = call, .poison = poison, .check = check};
}

Trial list_trial(BenchDevice& device, const std::vector<GemmShape>& shapes, const ProviderOptions& asked) {
  Trial trial;
  for (const GemmShape& shape : shapes) {
    trial.load.operations += shape.load(device).operations;
    trial.load.bytes += shape.load(device).bytes;
  }
  trial.load.copies = copies_for(device, trial.load.bytes);
  std::vector<Operands> list(shapes.size());
  std::transform(shapes.begin(), shapes.end(), list.begin(), [&](const GemmShape& shape) {
    return std::make_shared<GemmOperands>(device, shape, trial.load.copies);
  });

  const auto items = [list](int index) {
    std::vector<GemmItem> found;
    for (const Operands& operands : list) {
      const auto& [a, b, d] = (*operands)[index];
      found.push_back({a.operand(), b.operand(), d.matrix().operand()});
    }
    return found;
  };
  const GemmOptions options{.stream = device.stream(), .max_threads = asked.threads};
  const auto together = [=](int index) { gemm_list(items(index), options); };
  const auto one_by_one = [=](int index) {
    for (const GemmItem& item : items(index)) gemm(item.a, item.b, item.d, options);
  };
  trial.add("estoc", Role::estoc, [&] { return judged_as_list(list, together); });
  trial.add("estoc-separate", Role::variant, [&] { return judged_as_list(list, one_by_one); });
  return trial;
}

}  // namespace

Case gemm_case(const GemmShape& shape, const Yardsticks& yardsticks) {
  return {.name = shape.name(),
          .type = OperandType{shape.type, shape.math}.name(),
          .prepare = [=](BenchDevice& device, const ProviderOptions& asked) {
            return gemm_trial(device, shape, yardsticks, asked);
          }};
}

Case list_case(const std::vector<GemmShape>& shapes) {
  return {
      .name = text("list-of-{}", shapes.size()),
      .type = name_of(shapes.at(0).type),
      .prepare = [=](BenchDevice& device, const ProviderOptions& asked) { return list_trial(device, shapes, asked); }};
}

}  // namespace estoc::cli
