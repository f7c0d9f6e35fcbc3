#include "bench/attention_operands.hpp"

#include <functional>

#include "bench/attention_reference.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

/// Standard normal values then span e4m3's range, and never reach its end.
constexpr float codes_per_unit = 64;

/// Makes the arrays of one copy. Every copy's inputs are drawn from the same seeds.
class AttentionMaker {
 public:
  AttentionMaker(BenchDevice& device, const AttentionShape& shape, int threads, ArrayMaker& arrays)
      : device_(&device), arrays_(&arrays), shape_(shape), pages_(shape), threads_(threads) {}

  [[nodiscard]] AttentionArguments arguments() const {
    enum : std::uint64_t { seed_of_q = 1, seed_of_k, seed_of_v, seed_of_d_o };
    const Dims of_q = shape_.query_extents(shape_.head_size);
    const Dims of_o = shape_.query_extents(shape_.value_size);
    const Dims of_k{pages_.count, pages_.size, shape_.kv_heads, shape_.head_size};
    const Dims of_v{pages_.count, pages_.size, shape_.kv_heads, shape_.value_size};
    const View k = input(of_k, shape_.cache_type(), seed_of_k);
    const View v = shape_.latent() ? k.slice(-1, 0, shape_.value_size) : input(of_v, shape_.cache_type(), seed_of_v);
    const View q = input(of_q, shape_.type, seed_of_q);
    if (shape_.pass != AttentionPass::backward) return {q, k, v, output(of_o), options()};

    AttentionArguments copy{q, k, v, arrays_->unfilled(of_o, shape_.type), options()};
    const View lse = arrays_->unfilled({of_q[0], of_q[2], of_q[1]}, DType::f32);
    attention(copy.q, copy.k, copy.v, copy.o, lse, copy.options);
    copy.lse = lse;
    copy.gradients = {input(of_o, shape_.type, seed_of_d_o), output(of_q), output(of_k), output(of_v)};
    return copy;
  }

 private:
  [[nodiscard]] View input(const Dims& extents, DType type, std::uint64_t seed) const {
    return arrays_->input(extents, type, seed, is_fp8(type) ? codes_per_unit : 1);
  }

  [[nodiscard]] View output(const Dims& extents) const { return arrays_->output(extents, shape_.type); }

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
  ArrayMaker* arrays_;
  AttentionShape shape_;
  KeyPages pages_;
  int threads_;
};

}  // namespace

AttentionOperands::AttentionOperands(BenchDevice& device, const AttentionShape& shape, int threads)
    : SampledOperands(device, shape.load(),
                      [&](ArrayMaker& arrays) { return AttentionMaker(device, shape, threads, arrays).arguments(); }) {
  const AttentionArguments& first = (*this)[0];
  const AttentionReference reference(device, shape, first);
  const auto verify = [&](const char* name, const View& array, auto expected_row) {
    const auto place = [name, heads = array.shape()[array.rank() - 2]](std::int64_t row) {
      return text("token {}, head {} of {}", row / heads, row % heads, name);
    };
    add({device, name, array, std::bind_front(expected_row, &reference), place});
  };
  verify("o", first.o, &AttentionReference::o);
  if (!first.gradients) return;
  verify("dq", first.gradients->q, &AttentionReference::d_q);
  verify("dk", first.gradients->k, &AttentionReference::d_k);
  verify("dv", first.gradients->v, &AttentionReference::d_v);
}

}  // namespace estoc::cli
