#include "bench/named_attention.hpp"

#include <algorithm>
#include <array>

#include "bench/attention_operands.hpp"
#include "bench/sampled_case.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

using Mix = std::vector<SequenceLengths>;

/// The sequences of one step of a server, by name; none for any other word.
Mix serving_mix(std::string_view name) {
  Mix mix;
  if (name == "prompts") {
    for (std::int64_t place = 1; place <= 12; ++place) mix.push_back({200 * place, 208 * place});
  } else if (name == "chunk-and-decodes") {
    mix.assign(64, {1, 2048});
    mix.front() = {1024, 8192};
  } else if (name == "speculative") {
    mix.assign(32, {4, 4096});
  }
  return mix;
}

bool is_extents_or_mix(const std::string& part) {
  return part.find('/') != std::string::npos || !serving_mix(part).empty();
}

/// What follows the extents.
struct AttentionLabels {
  bool causal = false;
  bool decode = false;
  bool ragged = false;
  bool e4m3 = false;
  bool backward = false;

  void add(std::string_view name, std::string_view label) {
    const std::array<std::pair<std::string_view, bool*>, 5> all{
        {{"causal", &causal}, {"decode", &decode}, {"ragged", &ragged}, {"e4m3", &e4m3}, {"backward", &backward}}};
    std::string known;
    for (const auto& [word, given] : all) {
      append(known, word);
      if (word != label) continue;
      *given = true;
      return;
    }
    fail<UsageError>("--shape is \"{}\", but \"{}\" is not one of attention's labels: {}", name, label, known);
  }
};

AttentionShape sized_attention(std::string_view name, std::string_view extents, bool paged, bool ragged) {
  std::vector<std::int64_t> numbers;
  std::vector<std::size_t> counts;
  for (const std::string& part : lower_case_parts(extents, '/')) {
    const std::vector<std::int64_t> own = extents_in(part);
    numbers.insert(numbers.end(), own.begin(), own.end());
    counts.push_back(own.size());
  }
  if (counts != std::vector<std::size_t>{3, 2, 1}) {
    fail<UsageError>(
        "--shape is \"{}\", but attention is [TYPE:]BxLxH/Hkvxd/dv[:LABEL...], such as 1x2048x32/8x128/128", name);
  }
  constexpr std::int64_t largest = 1 << 24;
  if (std::ranges::min(numbers) < 1 || std::ranges::max(numbers) > largest) {
    fail<UsageError>("--shape is {}, but each of B, L, H, Hkv, d and dv must be from 1 to {}", name, largest);
  }
  AttentionShape shape{.heads = numbers[2], .kv_heads = numbers[3], .head_size = numbers[4], .value_size = numbers[5]};
  const std::int64_t count = numbers[0];
  const std::int64_t length = numbers[1];
  for (std::int64_t place = 1; place <= count; ++place) {
    shape.sequences.push_back({paged ? 1 : length, ragged ? length * place / count : length});
  }
  return shape;
}

}  // namespace

bool names_attention(std::string_view name) {
  return std::ranges::any_of(lower_case_parts(name, ':'), is_extents_or_mix);
}

AttentionShape named_attention_shape(std::string_view name, OperandType type, AttentionPass pass) {
  const std::vector<std::string> parts = lower_case_parts(name, ':');
  auto part = parts.begin();
  if (parts.size() > 1 && !is_extents_or_mix(*part)) type = parse_operand_type("the type in --shape", *part++);
  const std::string& extents = *part++;
  AttentionLabels labels{.decode = pass == AttentionPass::decode, .backward = pass == AttentionPass::backward};
  for (; part != parts.end(); ++part) labels.add(name, *part);

  const Mix mix = serving_mix(extents);
  const bool paged = labels.decode || labels.ragged || labels.e4m3 || !mix.empty();
  if (paged && labels.backward) fail<UsageError>("--shape is {}, but a paged cache has no backward pass", name);
  if (labels.ragged && !mix.empty()) fail<UsageError>("--shape is {}, but {} has its own lengths", name, extents);
  if (type.math == Math::tf32) fail<UsageError>("--shape is {}, but its type is tf32, which attention lacks", name);

  AttentionShape shape =
      mix.empty() ? sized_attention(name, extents, paged, labels.ragged) : AttentionShape{mix, 32, 8, 128, 128};
  shape.pass = paged ? AttentionPass::decode : labels.backward ? AttentionPass::backward : AttentionPass::forward;
  shape.causal = labels.causal || !mix.empty();
  shape.packed_queries = !mix.empty();
  shape.fp8_cache = labels.e4m3;
  shape.type = type.type;
  if (const std::string why = shape.objection(); !why.empty()) fail<UsageError>("--shape is {}, but {}", name, why);
  return shape;
}

Case named_attention(std::string_view name, OperandType type, AttentionPass pass) {
  const AttentionShape shape = named_attention_shape(name, type, pass);
  return sampled_case<AttentionOperands>(shape, lower_case(name), name_of(shape.type));
}

}  // namespace estoc::cli
