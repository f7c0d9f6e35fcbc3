#include "bench/attention_operands.hpp"

#include <functional>
#include <numeric>

namespace estoc::cli {
namespace {

/// Standard normal values then span e4m3's range, and never reach its end.
constexpr float codes_per_unit = 64;

/// Makes the arrays of each copy in turn. Every copy's inputs are drawn from the same seeds.
class AttentionMaker {
 public:
  AttentionMaker(BenchDevice& device, const AttentionShape& shape, int threads)
      : device_(&device), shape_(shape), pages_(shape), threads_(threads) {}

  [[nodiscard]] AttentionArguments next_copy() {
    enum : std::uint64_t { seed_of_q = 1, seed_of_k, seed_of_v, seed_of_d_o };
    const Dims of_q = shape_.query_extents(shape_.head_size);
    const Dims of_o = shape_.query_extents(shape_.value_size);
    const Dims of_k{pages_.count, pages_.size, shape_.kv_heads, shape_.head_size};
    const Dims of_v{pages_.count, pages_.size, shape_.kv_heads, shape_.value_size};
    const View k = input(of_k, shape_.cache_type(), seed_of_k);
    const View v = shape_.latent() ? k.slice(-1, 0, shape_.value_size) : input(of_v, shape_.cache_type(), seed_of_v);
    const View q = input(of_q, shape_.type, seed_of_q);
    if (shape_.pass != AttentionPass::backward) return {q, k, v, output(of_o), options()};

    AttentionArguments copy{q, k, v, unfilled(of_o, shape_.type), options()};
    const View lse = unfilled({of_q[0], of_q[2], of_q[1]}, DType::f32);
    attention(copy.q, copy.k, copy.v, copy.o, lse, copy.options);
    copy.lse = lse;
    copy.gradients = {input(of_o, shape_.type, seed_of_d_o), output(of_q), output(of_k), output(of_v)};
    return copy;
  }

  /// The arrays that timed calls write, in the copies so far.
  [[nodiscard]] const std::vector<GuardedOutput>& outputs() const { return outputs_; }

 private:
  static std::int64_t elements_in(const Dims& extents) {
    return std::accumulate(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies<>());
  }

  [[nodiscard]] View unfilled(const Dims& extents, DType type) const {
    return {device_->take(static_cast<std::size_t>(elements_in(extents) * size_of(type))), type, extents,
            device_->id()};
  }

  [[nodiscard]] View input(const Dims& extents, DType type, std::uint64_t seed) const {
    const View array = unfilled(extents, type);
    device_->fill_normal(array.data(), type, elements_in(extents), seed, is_fp8(type) ? codes_per_unit : 1);
    return array;
  }

  View output(const Dims& extents) {
    const GuardedOutput& made = outputs_.emplace_back(*device_, Storage{{1, elements_in(extents)}, shape_.type});
    return {made.view().data(), shape_.type, extents, device_->id()};
  }

  [[nodiscard]] AttentionOptions options() const {
    AttentionOptions made{.causal = shape_.causal ? Causal::bottom_right : Causal::none,
                          .stream = device_->stream(),
                          .max_threads = threads_};
    const std::int64_t count = std::ssize(shape_.sequences);
    if (shape_.packed_queries) made.q_ends = device_->upload(shape_.query_ends().data(), DType::s32, {count});
    if (shape_.fp8_cache) made.k_scale.factor = made.v_scale.factor = 1 / codes_per_unit;
    if (shape_.pass != AttentionPass::decode) return made;
    std::vector<std::int32_t> lengths;
    for (const SequenceLengths& sequence : shape_.sequences)
      lengths.push_back(static_cast<std::int32_t>(sequence.keys));
    made.k_lengths = device_->upload(lengths.data(), DType::s32, {count});
    made.page_table = device_->upload(pages_.table.data(), DType::s32, {count, pages_.per_sequence});
    return made;
  }

  BenchDevice* device_;
  AttentionShape shape_;
  KeyPages pages_;
  int threads_;
  std::vector<GuardedOutput> outputs_;
};

}  // namespace

AttentionOperands::AttentionOperands(BenchDevice& device, const AttentionShape& shape, int threads)
    : load_(shape.load()) {
  load_.copies = copies_for(device, load_.bytes);
  AttentionMaker maker(device, shape, threads);
  copies_.push_back(maker.next_copy());
  outputs_ = maker.outputs();
  while (std::ssize(copies_) < load_.copies) copies_.push_back(maker.next_copy());

  const AttentionArguments& first = copies_.front();
  const AttentionReference reference(device, shape, first);
  const auto verifier_of = [&](const char* name, const View& array, auto expected_row) {
    return AttentionVerifier(device, name, array, std::bind_front(expected_row, &reference));
  };
  verifiers_.push_back(verifier_of("o", first.o, &AttentionReference::o));
  if (!first.gradients) return;
  verifiers_.push_back(verifier_of("dq", first.gradients->q, &AttentionReference::d_q));
  verifiers_.push_back(verifier_of("dk", first.gradients->k, &AttentionReference::d_k));
  verifiers_.push_back(verifier_of("dv", first.gradients->v, &AttentionReference::d_v));
}

void AttentionOperands::judge(Provider& provider) const {
  std::vector<Provider> guards(outputs_.size());
  for (std::size_t place = 0; place < guards.size(); ++place) {
    outputs_[place].judge(guards[place], [](const Input& /*output*/) { return Verdict{}; });
  }
  provider.poison = [guards] {
    for (const Provider& guard : guards) guard.poison();
  };
  provider.check = [guards, verifiers = verifiers_] {
    Verdict verdict;
    for (const AttentionVerifier& verifier : verifiers) verdict.include(verifier.check(), "");
    for (const Provider& guard : guards) verdict.include(guard.check(), "");
    return verdict;
  };
}

}  // namespace estoc::cli
