#include "checkpoint/layer.hpp"

#include <algorithm>

#include "checkpoint/scale_names.hpp"
#include "core/message.hpp"

namespace estoc::detail {

Layer::Layer(TensorSource& source, const std::vector<std::string>& names, std::string prefix)
    : source_(&source), prefix_(std::move(prefix)), names_(names.begin(), names.end()) {}

TensorHeader Layer::header(const std::string& member, Types types) {
  if (!has(member)) fail(name(member), " is missing, but the layer's format needs it");
  explained_.insert(name(member));
  const TensorHeader found = source_->header(name(member));
  if (std::ranges::count(types, found.type) > 0) return found;
  std::string choices;
  for (const DType& type : types) {
    choices += message(choices.empty() ? "" : &type + 1 == types.end() ? " or " : ", ", type);
  }
  fail<Error::Kind::type>(name(member), " is ", found.type, ", but it must be ", choices);
}

TensorHeader Layer::matrices(const std::string& member, Types types, const char* form, int axes) {
  const TensorHeader found = header(member, types);
  if (found.shape.size() != axes && found.shape.size() != axes + 1) {
    fail(name(member), " is ", found.shape, ", but it must be [", form, "] or [E, ", form, "]");
  }
  // An empty tensor may claim any extents, and those of its codes must not overflow.
  constexpr std::int64_t most = std::int64_t{1} << 40;
  if (std::ranges::max(found.shape) > most) fail(name(member), " is ", found.shape, ", but no extent may exceed 2^40");
  return found;
}

HostArray Layer::read(const std::string& member, Types types) {
  const TensorHeader found = header(member, types);
  HostArray array(found.type, found.shape);
  if (!array.bytes.empty()) source_->copy(name(member), array);
  return array;
}

HostArray Layer::read(const std::string& member, Types types, const Dims& shape, const std::string& cause) {
  const Dims found = header(member, types).shape;
  if (found != shape) fail(name(member), " is ", found, ", but ", cause, " needs ", shape);
  return read(member, types);
}

std::vector<std::string> Layer::finish() const {
  std::vector<std::string> unused;
  for (const std::string& other : names_) {
    if (explained_.contains(other) || other == name("bias")) continue;
    if (!is_unused(other)) {
      fail(other, " is no part of the layer's format, but it may change the weight; remove it if it does not");
    }
    unused.push_back(other);
  }
  return unused;
}

}  // namespace estoc::detail
