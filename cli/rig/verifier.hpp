// Holds a product against the library's FP64 reference, element by element, on the device where it lies.
#pragma once

#include <string>

#include <estoc/manifest.hpp>
#include <estoc/view.hpp>

#include "rig/rig.hpp"

namespace estoc::cli {

/// Matrix `batch` of an operand. An operand with fewer matrices has one, which serves every batch.
Factor factor_of(Operand operand, std::int64_t batch = 0);

/// Whether an entry of the manifest, or a candidate, is one of the plain references.
bool is_reference(std::string_view kernel);

struct Verdict {
  std::string failure;  // Empty if every element is within its bound.
  float worst_share_of_bound = 0;
};

/// What is known of the factors, which decides how large a partial sum can be.
enum class Inputs { independent_with_mean_zero, arbitrary };

class Verifier {
 public:
  /// Queues the reference product, in memory taken from the rig.
  Verifier(Rig& rig, Operand a, Operand b, const Dims& product_shape, Inputs inputs);

  [[nodiscard]] Verdict check(const View& product) const;

 private:
  [[nodiscard]] Comparison comparison(const View& product, std::int64_t batch) const;
  [[nodiscard]] std::string describe(const Comparison& compared, const Tally& tally) const;

  Rig* rig_;
  View expected_;
  std::int64_t batches_;
  std::int64_t m_;
  std::int64_t n_;
  double* row_norms_;
  double* column_norms_;
  double summing_error_;         // As a share of a partial sum's size.
  double partial_sum_of_norms_;  // That size, as a share of the product of a row's norm and a column's.
};

}  // namespace estoc::cli
