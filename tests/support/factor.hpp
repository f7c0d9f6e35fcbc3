// One operand of a product: a matrix and, if its spec has them, the other parts of a `Scaled`.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "support/array.hpp"

namespace estoc::test {

/// A block extent that covers any axis.
inline constexpr std::int64_t whole = std::int64_t{1} << 40;

enum class TensorScale : std::uint8_t { none, per_matrix, per_row, per_column };

struct Scaling {
  std::array<std::int64_t, 2> block;
  Storage storage{};
  std::array<std::int64_t, 2> origin{};
  bool shared = false;  ///< One matrix of scales serves every batch.
  DType type = DType::f32;
  std::optional<DType> zeros{};
  TensorScale tensor_scale = TensorScale::none;
  bool scattered = false;  ///< A `group_index` names the blocks along the axis in which they are not 1.
};

struct FactorSpec {
  DType type = DType::bf16;
  Storage storage{};
  std::optional<Scaling> scaling{};
  bool shared = false;     ///< It has no batch axis.
  bool prepacked = false;  ///< As B.
  bool sparse = false;     ///< As B, with two of each four zero along K.
};

std::ostream& operator<<(std::ostream& out, const FactorSpec& spec);

class Factor {
 public:
  Factor(const FactorSpec& spec, std::int64_t batches, std::int64_t rows, std::int64_t columns, Device where);
  Factor(const FactorSpec& spec, const Dims& shape, Device where);

  [[nodiscard]] Operand operand() const {
    return prepacked_ ? Operand(*prepacked_) : scales ? Operand(on_device_) : Operand(on_device_.data);
  }
  [[nodiscard]] Operand host_operand() const { return scales ? Operand(on_host_) : Operand(on_host_.data); }
  /// The transpose of `operand`, which makes a B the weight [N, K] that a layer takes.
  [[nodiscard]] HeldOperand as_weight() const;
  /// From now on, `operand` is what the device holds now, prepacked as the transpose of a weight.
  void prepack(DType a_dtype);
  /// Likewise, compressed.
  void sparsify();

  [[nodiscard]] Index block_of(Index at) const;
  /// What an element stands for.
  [[nodiscard]] double value(Index at) const;

  Array values;
  std::optional<Array> scales;
  std::optional<Array> zeros;
  std::optional<Array> tensor_scale;
  std::optional<Array> group_index;

 private:
  [[nodiscard]] Scaled as_scaled(const Scaling& scaling, View (Array::*view)() const) const;

  Scaled on_device_;
  Scaled on_host_;
  std::optional<Prepacked> prepacked_;
};

}  // namespace estoc::test
