// The router of a mixture-of-experts layer: each of T tokens chooses k of E experts, and gives each a weight.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <estoc/candidate.hpp>
#include <estoc/view.hpp>

namespace estoc {

class TuningTable;

/// How a token's logits become its experts' scores.
enum class RouteScore : std::uint8_t { softmax, sigmoid };

/// Fields are only ever added at the end. Those from `stream` to `tuning` are as in `GemmOptions`.
struct RouteOptions {
  RouteScore score = RouteScore::softmax;
  /// Divides a token's k scores by their sum. A sum of sigmoids has 1e-20 added, so that scores of 0 stay 0.
  bool normalize = true;
  /// [E], in f32, f16 or bf16. It is added to the scores to choose the experts, and is not in the weights.
  std::optional<View> bias{};
  /// {count, kept}: the experts form `count` equal runs, at most 1024, and only those of the best `kept` can be chosen.
  /// A run counts as its best score or, with a bias, as the sum of its two best biased scores.
  std::optional<std::array<std::int64_t, 2>> groups{};
  double scale = 1;  ///< Multiplies the weights last.
  Stream stream = nullptr;
  std::string kernel{};
  int max_threads = 0;
  int max_sms = 0;
  const TuningTable* tuning = nullptr;
};

/// Writes each token's k best experts to `ids`, best first, and their scores to `weights`.
///
///   estoc::route(logits, ids, weights, {.score = estoc::RouteScore::sigmoid, .bias = bias, .groups = {{8, 4}}});
///
/// `logits` is [T, E], where E is at most `most_experts`, and `weights` is [T, k], each in f32, f16 or bf16. `ids` is
/// [T, k], in s32 or s64. All may have any strides.
///
/// Without a bias the logits themselves are compared, so scores that have saturated do not tie. Biased scores are
/// compared in FP32. Ties go to the lower index, and NaN ranks above everything, so that it reaches the weights.
/// Whatever the logits hold, a token's ids are distinct and name experts.
void route(const View& logits, const View& ids, const View& weights, const RouteOptions& options = {});

/// What the planner weighs for these arguments: those that can run, best first, then the refusals.
std::vector<Candidate> route_candidates(const View& logits, const View& ids, const View& weights,
                                        const RouteOptions& options = {});

}  // namespace estoc
