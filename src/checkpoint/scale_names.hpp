// Which tensors of a checkpoint are a weight's scales. The command and the Python package both ask here.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <estoc/dtype.hpp>

namespace estoc::detail {

/// A tensor that estoc cannot apply, and that is harmless only if every element has one value.
struct NeutralTensor {
  std::string name;
  double value = 0;
  std::string refusal;  ///< The error to give if an element has any other value.
};

/// What a checkpoint holds beside one weight.
struct WeightCompanions {
  std::optional<std::string> scales;   ///< Multiplies the weight, whatever its name suggests. Only FP8 has it.
  std::vector<NeutralTensor> neutral;  ///< The caller must check their values.
  std::vector<std::string> unused;     ///< Those for which `is_unused` holds. The caller tells the user of them.
};

/// Whether a tensor is a static scale of activations or of the KV cache, or a producer's marker. None of these changes
/// the value of a weight, and estoc computes the scales of activations on each call.
bool is_unused(std::string_view name);

/// The names of all of a checkpoint's tensors, in whichever shards they lie.
class TensorNames {
 public:
  explicit TensorNames(const std::vector<std::string>& names);

  /// The name under which the values of `weight` are stored: its own, or quanto's or torchao's form of it.
  [[nodiscard]] std::optional<std::string> stored_name(const std::string& weight) const;

  /// Whether this is a known name for the scales of another tensor that is here.
  [[nodiscard]] bool is_scale(const std::string& name) const { return scales_.contains(name); }

  /// `stored` holds elements of `type`. Throws if it is quantised and its layer has any other tensor that may be a
  /// scale or a zero point, if it has two sets of scales, or if it is an integer tensor with scales.
  [[nodiscard]] WeightCompanions companions(const std::string& stored, DType type) const;

 private:
  [[nodiscard]] bool belongs_to_another(const std::string& name, const std::string& weight) const;

  std::set<std::string, std::less<>> names_;
  std::set<std::string, std::less<>> scales_;
};

}  // namespace estoc::detail
