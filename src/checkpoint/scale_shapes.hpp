// Which elements of a weight each stored scale covers. A checkpoint does not say, so it is told from the shapes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include <estoc/view.hpp>

namespace estoc::detail {

using ScaleBlock = std::array<std::int64_t, 2>;

inline constexpr ScaleBlock usual_weight_block{128, 128};

struct StoredScales {
  std::string name;
  Dims shape;
  DType type = DType::f32;  ///< u8 holds e8m0 exponents.
};

struct ScaleLayout {
  ScaleBlock block;
  Dims shape;  ///< As `Scaled` takes it. The stored elements are already in this order.
};

/// [R, C] for scales that are stored as [R, 1, C, 1].
Dims without_modelopt_axes(const Dims& shape);

/// One scale for each block of a matrix, or of a batch of them.
Dims scale_grid(Dims weight, const ScaleBlock& block);

/// How `scales` covers a weight of two or three axes, or nothing if no rule fits. The first rule that fits holds:
///   1. Blocks of the shape `stated` or, without one, of 128x128, of 1x128, or for e8m0 of 1x32. ModelOpt's
///      [R, 1, C, 1] counts as [R, C].
///   2. One scale in all; or one for each matrix of a batch.
///   3. One for each row, as [N], [N, 1] or [1, N]; or one for each column, as [1, K].
/// Throws if the type is not one of scales, or if two readings of the last two rules fit and `stated` picks neither.
std::optional<ScaleLayout> scale_layout(const Dims& weight, const StoredScales& scales,
                                        const std::optional<ScaleBlock>& stated);

}  // namespace estoc::detail
