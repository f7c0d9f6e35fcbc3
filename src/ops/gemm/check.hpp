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
  [[nodiscard]] bool gated() const { return is_gated(options_.activation); }
  [[nodiscard]] const char* activation_name() const { return name_of_activation(options_.activation); }
  /// Of the product, which differ from A's or D's where an index picks them.
  [[nodiscard]] std::int64_t product_rows() const { return options_.a_rows ? options_.a_rows->shape()[0] : a_.rows(); }

  template <class Visit>
  void for_each_row_index(Visit visit) const {
    if (options_.a_rows) visit(product_.argument("a_rows", *options_.a_rows));
    if (options_.d_rows) visit(product_.argument("d_rows", *options_.d_rows));
  }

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
