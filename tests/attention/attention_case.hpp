// A random call of `attention`, and its results and gradients in FP64, from whole matrices of scores.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/array.hpp"
#include "support/random.hpp"

namespace estoc::test {

/// An array of [batches, rows, heads * features], with a value in FP64 for each element.
class HeadArray {
 public:
  struct Shape {
    bool packed;  // The view has no axis of batches.
    std::int64_t batches;
    std::int64_t rows;
    std::int64_t heads;
    std::int64_t features;
  };

  HeadArray(DType type, const Shape& shape, const Storage& storage);

  /// Of the first `features` of each head, unless that is 0.
  [[nodiscard]] View view(std::int64_t features = 0) const;
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] Array& array() { return array_; }

  /// `token` has a batch and a row.
  [[nodiscard]] double& value(Index token, std::int64_t head, std::int64_t feature);
  /// Adds one term of a weighted sum.
  void add(Index token, std::int64_t head, std::int64_t feature, double term);
  /// Draws all of a token's heads. Tokens that are never drawn stay NaN.
  void draw(Index token, Random& random);
  /// Takes the values from the device.
  void adopt();
  /// Besides `error`, each term's weight may have a relative error of `rounding`.
  [[nodiscard]] testing::AssertionResult is_near_values(double error, double rounding);

 private:
  Shape shape_;
  Array array_;
  std::vector<double> values_;
  std::vector<double> magnitudes_;  // Of the terms, summed.
};

/// What a kernel takes, read from its name.
struct KernelLimits {
  explicit KernelLimits(std::string kernel);

  std::string name;
  std::optional<DType> type;  // Only a tensor-core kernel has one, and the members below.
  bool uses_tma = false;
  bool decodes = false;
  bool takes_e4m3 = false;  // And no other cache.
  std::int64_t head_size = 0;
  std::int64_t value_size = 0;
  std::int64_t tile_rows = 0;
  std::int64_t step_tokens = 0;

  /// Whether its inputs' rows must be whole vectors of 16 bytes.
  [[nodiscard]] bool needs_vectors() const { return uses_tma || decodes; }
  [[nodiscard]] bool is_latent() const { return value_size > 256; }
  /// The relative error of a weight that a tensor core multiplies.
  static double rounding_of(DType type) { return type == DType::f16 ? 0x1p-11 : 0x1p-8; }
  [[nodiscard]] double rounding() const { return type ? rounding_of(*type) : 0; }
};

class AttentionCase {
 public:
  /// One that `is_for_training` has no pages and no FP8.
  AttentionCase(Random& random, const KernelLimits& kernel, bool is_for_training);

  /// Each runs one of the schedules that the kernel offers. For training, the planner chooses the forward kernel.
  [[nodiscard]] testing::AssertionResult run_forward();
  /// After `run_forward`.
  [[nodiscard]] testing::AssertionResult run_backward();

 private:
  struct Sequence {
    std::vector<Index> queries;
    std::vector<Index> keys;
  };
  struct Softmax {
    std::vector<double> probabilities;  // 0 for a hidden key.
    std::vector<double> slopes;
    double sink = 0;
    double lse = 0;
  };

  void draw_sizes();
  void draw_arrays();
  void draw_tokens();
  void draw_queries();
  void draw_keys(bool may_page);
  void draw_pages(std::int64_t longest, const std::vector<std::int64_t>& lengths);
  void draw_scores();
  void draw_mask();
  View numbers(const std::vector<std::int64_t>& values, const Dims& shape);
  Storage any_storage();
  DType any_result_type();
  std::string any_schedule(const std::vector<Candidate>& candidates);
  Array& drawn(DType type, const Dims& shape, double low, double high);

  [[nodiscard]] double added(std::int64_t sequence, std::int64_t head, std::int64_t query, std::int64_t key) const;
  [[nodiscard]] Softmax softmax(std::int64_t sequence, std::int64_t head, std::int64_t query);
  template <class Visit>
  void for_each_row(Visit visit);

  Random& random_;
  KernelLimits kernel_;
  bool is_for_training_;
  std::vector<Sequence> sequences_;
  std::int64_t most_queries_ = 0;
  std::int64_t most_keys_ = 0;
  std::int64_t group_ = 0;
  std::int64_t value_size_ = 0;
  HeadArray::Shape of_q_{};
  HeadArray::Shape of_k_{};
  std::int64_t key_capacity_ = 0;
  AttentionOptions options_;
  std::vector<std::unique_ptr<Array>> arrays_;  // Those that the options point to.
  const Array* mask_ = nullptr;
  const Array* sinks_ = nullptr;
  const Array* k_scales_ = nullptr;
  std::optional<HeadArray> q_;
  std::optional<HeadArray> k_;
  std::optional<HeadArray> own_v_;
  HeadArray* v_ = nullptr;  // Latent attention's is k.
  std::optional<HeadArray> o_;
  std::optional<Array> lse_;
};

}  // namespace estoc::test
