#include "files/narrow_weight.hpp"

#include <algorithm>

#include "checkpoint/weight.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

class TensorsInFiles final : public detail::TensorSource {
 public:
  explicit TensorsInFiles(const TensorHolder& holder) : holder_(holder) {}

  detail::TensorHeader header(const std::string& name) override {
    const SafetensorsFile::Entry entry = holder_(name).entry(name, TensorRole::any);
    return {entry.type, entry.shape};
  }

  void copy(const std::string& name, detail::HostArray& array) override {
    const Tensor tensor = read(name);
    std::copy_n(static_cast<const std::uint8_t*>(tensor.view().data()), array.bytes.size(), array.bytes.data());
  }

  [[nodiscard]] Tensor read(const std::string& name) const { return holder_(name).read(name, TensorRole::any); }

 private:
  const TensorHolder& holder_;
};

Tensor tensor_of(const detail::HostArray& array) {
  Tensor tensor(array.type, array.shape);
  std::ranges::copy(array.bytes, static_cast<std::uint8_t*>(tensor.view().data()));
  return tensor;
}

std::optional<Tensor> tensor_of(const std::optional<detail::HostArray>& array) {
  return array ? std::optional(tensor_of(*array)) : std::nullopt;
}

}  // namespace

OwnedInput read_narrow_weight(const std::string& subject, const std::vector<std::string>& names,
                              const TensorHolder& holder, const std::optional<ConfigFile>& config) {
  TensorsInFiles source(holder);
  detail::CheckpointWeight weight;
  try {
    weight = detail::read_weight(source, names, detail::Config(config ? &config->root : nullptr));
  } catch (const Error& refusal) {
    fail("{}, read {}: {}", subject, config ? "by " + config->path : "with no --config and none beside it",
         excerpt(refusal.what(), 1000));
  }
  note_unused(weight.unused, subject);
  for (const std::string& warning : weight.warnings) complain("note: " + excerpt(warning, 1000));
  const Tensor bytes = weight.codes ? tensor_of(*weight.codes) : source.read(weight.stored_codes);
  return {.values = bytes.as_codes(weight.type, weight.shape),
          .scales = tensor_of(weight.scales),
          .block = weight.block,
          .zeros = tensor_of(weight.zeros),
          .tensor_scale = tensor_of(weight.tensor_scale),
          .group_index = tensor_of(weight.group_index)};
}

void note_unused(const std::vector<std::string>& names, const std::string& weight) {
  for (const std::string& unused : names) {
    complain(text("note: {} is not used, since it does not change the value of {}", excerpt(unused, 200), weight));
  }
}

}  // namespace estoc::cli
