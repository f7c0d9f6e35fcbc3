// The rules that the shapes, types and addresses of a product's arguments must keep. Each check only throws.
#pragma once

#include "ops/gemm/call.hpp"

namespace estoc::detail {

inline constexpr std::initializer_list<DType> wide_floats{DType::f64, DType::f32, DType::f16, DType::bf16};

class ProductRules {
 public:
  ProductRules(const Product& product, const GemmOptions& options)
      : product_(product),
        options_(options),
        a_(product.argument("a", product.a.data())),
        b_(product.argument("b", product.b.data())),
        d_(product.argument(product.d_name, product.d.data())),
        beta_(options.beta.value_or(product.c ? 1 : 0)) {}

 protected:
  [[nodiscard]] bool gated() const { return options_.activation == Activation::swiglu; }

  void check_shapes() const;
  void check_types() const;
  void check_complex() const;
  void check_quantize_a(const std::array<std::int64_t, 2>& block) const;
  void check_fast_math(const GemmProblem& problem) const;
  void check_overlaps() const;

  const Product& product_;
  const GemmOptions& options_;
  Argument a_;
  Argument b_;
  Argument d_;
  double beta_;

 private:
  void check_integers() const;
  [[nodiscard]] bool c_is_d() const;
};

}  // namespace estoc::detail
