// A random call of `attention`, and its results and gradients in FP64, from whole matrices of scores.
#pragma once

#include <memory>
#include <optional>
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

  [[nodiscard]] View view() const;
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] Array& array() { return array_; }

  /// `token` has a batch and a row.
  [[nodiscard]] double& value(Index token, std::int64_t head, std::int64_t feature);
  /// Draws all of a token's heads. Tokens that are never drawn stay NaN.
  void draw(Index token, Random& random);
  /// Takes the values from the device.
  void adopt();
  [[nodiscard]] testing::AssertionResult is_near_values(double error);

 private:
  Shape shape_;
  Array array_;
  std::vector<double> values_;
};

class AttentionCase {
 public:
  /// One that `is_for_training` has no pages and no FP8.
  AttentionCase(Random& random, bool is_for_training);

  [[nodiscard]] testing::AssertionResult run_forward(const std::string& kernel);
  /// After `run_forward`.
  [[nodiscard]] testing::AssertionResult run_backward(const std::string& kernel);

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

  void draw_queries();
  void draw_keys(bool may_page);
  void draw_pages(std::int64_t longest, const std::vector<std::int64_t>& lengths);
  void draw_scores();
  void draw_mask();
  View numbers(const std::vector<std::int64_t>& values, const Dims& shape);
  Array& drawn(DType type, const Dims& shape, double low, double high);

  [[nodiscard]] double added(std::int64_t sequence, std::int64_t head, std::int64_t query, std::int64_t key) const;
  [[nodiscard]] Softmax softmax(std::int64_t sequence, std::int64_t head, std::int64_t query);
  template <class Visit>
  void for_each_row(Visit visit);

  Random& random_;
  std::vector<Sequence> sequences_;
  std::int64_t most_tokens_;
  std::int64_t group_;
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
  std::optional<HeadArray> v_;
  std::optional<HeadArray> o_;
  std::optional<Array> lse_;
};

}  // namespace estoc::test
