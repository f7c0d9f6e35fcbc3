// One layer's quantised weight, from any format that estoc knows. The command and the Python package both ask here.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/config.hpp"
#include "checkpoint/host_array.hpp"
#include "checkpoint/scale_shapes.hpp"

namespace estoc::detail {

struct TensorHeader {
  DType type;
  Dims shape;
};

/// The caller's tensors, wherever they lie. Only those that must be checked or rearranged are copied.
class TensorSource {
 public:
  virtual ~TensorSource() = default;

  virtual TensorHeader header(const std::string& name) = 0;
  /// Fills `array`, which has the tensor's type and shape.
  virtual void copy(const std::string& name, HostArray& array) = 0;
};

/// The parts of a `Scaled` that is [N, K] or [E, N, K].
struct CheckpointWeight {
  DType type = DType::u8;
  Dims shape{};  ///< It counts codes.
  ScaleBlock block{};
  /// The codes, with each row starting on a byte. Without them, the tensor `stored_codes` already holds just that.
  std::optional<HostArray> codes{};
  std::string stored_codes{};
  HostArray scales{DType::f32, {}};
  std::optional<HostArray> zeros{};
  std::optional<HostArray> tensor_scale{};  ///< A scalar, or with as many axes as the codes.
  std::optional<HostArray> group_index{};
  std::vector<std::string> unused{};    ///< The tensors for which `is_unused` holds. The caller tells the user of them,
  std::vector<std::string> warnings{};  ///< and passes these on.
};

/// `names` are those of one layer's tensors, with or without the layer's own name in front. Throws unless each is a
/// part of the weight, its bias, or known not to change it.
CheckpointWeight read_weight(TensorSource& source, const std::vector<std::string>& names, const Config& config);

}  // namespace estoc::detail
