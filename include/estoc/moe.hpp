// A mixture-of-experts layer: T tokens of width H each choose k of E experts, whose inner width is I. A token's k
// choices are its slots. Ids are s32 or s64, and a GPU's are never read on the host, so they may change between replays
// of a CUDA graph. Every view may have any strides.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <estoc/activation.hpp>
#include <estoc/candidate.hpp>
#include <estoc/view.hpp>

namespace estoc {

class Allocator;
class TuningTable;

/// The most experts that one call can have.
inline constexpr std::int64_t most_experts = 8192;

/// Fields are only ever added at the end. Those from `stream` to `allocator` are as in `GemmOptions`.
struct MoeOptions {
  Activation activation = Activation::swiglu;  ///< If it is not gated, `gate_up` is [E, I, H].
  bool interleaved = false;                    ///< The rows of `gate_up` alternate: gate, up, gate, up.
  std::optional<View> gate_up_bias{};          ///< [E, 2 I], in f32, f16 or bf16.
  std::optional<View> down_bias{};             ///< [E, H], likewise.
  /// Whether each product's input is quantised to e4m3 in 1x128 blocks. By default it is, if that weight is FP8.
  std::optional<bool> quantize_a{};
  std::int64_t first_expert = 0;  ///< The id of the first of these E experts, if others live on another rank.
  Stream stream = nullptr;
  std::optional<std::span<std::byte>> workspace{};
  std::string kernel{};
  int max_threads = 0;
  int max_sms = 0;
  bool batch_invariant = false;
  const TuningTable* tuning = nullptr;
  Allocator* allocator = nullptr;
};

/// y[t] = the sum over j of weights[t, j] * (down[e] @ activation(gate_up[e] @ x[t] + gate_up_bias[e]) + down_bias[e]),
/// where e is ids[t, j] - first_expert.
///
///   estoc::route(logits, ids, weights, {.stream = stream});
///   estoc::moe(x, gate_up, down, ids, weights, y, {.stream = stream});
///
/// x and y are [T, H], `ids` and `weights` [T, k], `gate_up` [E, 2 I, H] and `down` [E, H, I]. x, y and `weights` are
/// f32, f16 or bf16, and the experts are anything that `grouped_gemm` takes beside x. An id that names none of them
/// adds nothing, whatever its weight, and a repeated id counts each time. The activation's result and each expert's
/// output may be rounded to x's type. The k terms are added in FP32, in slot order, and rounded once.
void moe(const View& x, Operand gate_up, Operand down, const View& ids, const View& weights, const View& y,
         const MoeOptions& options = {});

/// What the planner weighs for these arguments: those that can run, best first, then the refusals.
std::vector<Candidate> moe_candidates(const View& x, Operand gate_up, Operand down, const View& ids,
                                      const View& weights, const View& y, const MoeOptions& options = {});

/// The slots as rows in the order of their experts, and within an expert in their own order. All three are s32.
struct SortedSlots {
  View ends;       ///< [E]: where each expert's rows end, for `Groups::ends`.
  View tokens;     ///< [T * k]: each row's token, for `GemmOptions::a_rows`; -1 past the last end.
  View positions;  ///< [T, k]: each slot's row, for `combine`; -1 if its id names no expert.
};

/// Fields are only ever added at the end. They are as in `MoeOptions`.
struct SortByExpertOptions {
  std::int64_t first_expert = 0;
  Stream stream = nullptr;
  std::optional<std::span<std::byte>> workspace{};
  std::string kernel{};
  int max_threads = 0;
  int max_sms = 0;
  const TuningTable* tuning = nullptr;
  Allocator* allocator = nullptr;
};

/// The first step of `moe`, for a layer of your own: a stable sort of `ids`, [T, k], by expert.
void sort_by_expert(const View& ids, const SortedSlots& out, const SortByExpertOptions& options = {});

std::vector<Candidate> sort_by_expert_candidates(const View& ids, const SortedSlots& out,
                                                 const SortByExpertOptions& options = {});

/// Fields are only ever added at the end. They are as in `MoeOptions`.
struct CombineOptions {
  std::optional<View> weights{};  ///< [T, k]. Without them, each is 1.
  Stream stream = nullptr;
  std::string kernel{};
  int max_threads = 0;
  int max_sms = 0;
  const TuningTable* tuning = nullptr;
};

/// The last step of `moe`: y[t] = the sum over j of weights[t, j] * rows[positions[t, j]], in FP32 and in that order.
/// `rows` is [R, H] and y is [T, H], in f32, f16 or bf16. `positions` is [T, k], and -1 there adds nothing. The CPU
/// refuses any other number that names no row, and a GPU takes it as -1.
void combine(const View& rows, const View& positions, const View& y, const CombineOptions& options = {});

std::vector<Candidate> combine_candidates(const View& rows, const View& positions, const View& y,
                                          const CombineOptions& options = {});

}  // namespace estoc
