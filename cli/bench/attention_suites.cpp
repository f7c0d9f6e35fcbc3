// Attention, as it is trained and served.
#include "bench/named_attention.hpp"
#include "bench/suites.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

using Names = std::vector<std::string>;

/// 16,384 tokens in sequences of each length, with heads of each size that add up to 2,048, without and with a mask.
Names square_attention(std::initializer_list<int> head_sizes, std::initializer_list<int> lengths) {
  Names names;
  for (const int size : head_sizes) {
    for (const int length : lengths) {
      const std::string full = text("{0}x{1}x{2}/{2}x{3}/{3}", 16384 / length, length, 2048 / size, size);
      names.insert(names.end(), {full, full + ":causal"});
    }
  }
  return names;
}

std::vector<Case> attention_cases(const Names& names, AttentionPass pass) {
  std::vector<Case> cases;
  for (const std::string& name : names) cases.push_back(named_attention(name, {DType::bf16}, pass));
  return cases;
}

}  // namespace

std::vector<Case> attention_forward_cases() {
  Names names = square_attention({64, 128, 256}, {1024, 4096, 16384});
  // Prompts of Llama 3 8B, those of DeepSeek-V3 as a shard of 8, and images of ViT-B/16.
  names.insert(names.end(), {"1x512x32/8x128/128:causal", "1x2048x32/8x128/128:causal", "1x8192x32/8x128/128:causal",
                             "2x4096x16/16x192/128:causal", "128x197x12/12x64/64"});
  return attention_cases(names, AttentionPass::forward);
}

std::vector<Case> attention_decode_cases() {
  Names names;
  // Llama 3 8B, and 70B as a shard of 8.
  for (const std::string_view heads : {"32/8", "8/1"}) {
    for (const std::string_view tokens : {"1x1024", "1x8192", "1x65536", "16x4096", "128x1024"}) {
      names.push_back(text("{}x{}x128/128", tokens, heads));
    }
    names.push_back(text("64x8192x{}x128/128:ragged", heads));
  }
  // DeepSeek-V3, as a shard of 8 and whole.
  for (const int heads : {16, 128}) {
    for (const std::string_view tokens : {"1x8192", "64x4096"}) names.push_back(text("{}x{}/1x576/512", tokens, heads));
  }
  names.insert(names.end(), {"prompts", "chunk-and-decodes", "speculative", "16x4096x32/8x128/128:e4m3"});
  return attention_cases(names, AttentionPass::decode);
}

std::vector<Case> attention_backward_cases() {
  return attention_cases(square_attention({64, 128}, {1024, 8192}), AttentionPass::backward);
}

}  // namespace estoc::cli
