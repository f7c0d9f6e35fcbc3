// A layer's tensors as a format's reader takes them: each is checked, and any that is left over is refused.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "checkpoint/weight.hpp"

namespace estoc::detail {

using Types = std::initializer_list<DType>;

/// Its functions take a tensor's name within the layer, such as "qzeros".
class Layer {
 public:
  Layer(TensorSource& source, const std::vector<std::string>& names, std::string prefix);

  [[nodiscard]] std::string name(const std::string& member) const { return prefix_ + member; }
  [[nodiscard]] bool has(const std::string& member) const { return names_.contains(name(member)); }
  [[nodiscard]] std::vector<std::string> names() const { return {names_.begin(), names_.end()}; }

  /// Counts the tensor as explained. Refuses it if it is missing, or of another type.
  TensorHeader header(const std::string& member, Types types);
  /// The same, for a tensor that must have `axes` axes, or one more for experts. `form` names them, as "N, K".
  TensorHeader matrices(const std::string& member, Types types, const char* form, int axes = 2);
  HostArray read(const std::string& member, Types types);
  /// `cause` completes the error for any other shape: "..., but `cause` needs 2x64".
  HostArray read(const std::string& member, Types types, const Dims& shape, const std::string& cause);

  /// Refuses the first tensor that is not explained, and gives those that estoc has no use for.
  [[nodiscard]] std::vector<std::string> finish() const;

 private:
  TensorSource* source_;
  std::string prefix_;
  std::set<std::string> names_;
  std::set<std::string> explained_;
};

}  // namespace estoc::detail
