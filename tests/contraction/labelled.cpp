#include "contraction/labelled.hpp"

namespace estoc::test {
namespace {

Strided parts_of(DType type, Dims shape, Placement placement) {
  if (!is_complex(type)) return {type, shape, placement};
  shape.push_back(2);
  if (placement.strides) {
    for (int axis = 0; axis < placement.strides->size(); ++axis) (*placement.strides)[axis] *= 2;
    placement.strides->push_back(1);
  }
  return {real_type(type), shape, placement};
}

View view_of_parts(const View& parts, DType type, const Dims& shape) {
  Dims strides;
  for (int axis = 0; axis < shape.size(); ++axis) strides.push_back(parts.strides()[axis] / (is_complex(type) ? 2 : 1));
  return {parts.data(), type, shape, strides, parts.device()};
}

}  // namespace

Labelled::Labelled(std::string letters, DType type, const Dims& shape, const Placement& placement)
    : parts(parts_of(type, shape, placement)),
      letters_(std::move(letters)),
      view_(view_of_parts(parts.view(), type, shape)) {
  parts.upload();
}

Value Labelled::at(const LetterIndex& index) const {
  std::size_t element = 0;
  for (int axis = 0; axis < view_.rank(); ++axis) {
    if (view_.shape()[axis] != 1) element = element * view_.shape()[axis] + index[letters_[axis]];
  }
  if (!is_complex(view_.dtype())) return static_cast<double>(parts.get(element));
  return {static_cast<double>(parts.get(2 * element)), static_cast<double>(parts.get(2 * element + 1))};
}

void Labelled::fill(Random& random) {
  for (std::size_t part = 0; part < parts.size(); ++part) {
    parts.set(part, static_cast<Number>(random.between(view_.dtype() == DType::u8 ? 0 : -2, 2)));
  }
  parts.upload();
}

testing::AssertionResult Labelled::holds(const std::vector<Value>& expected) {
  parts.download();
  const std::size_t each = is_complex(view_.dtype()) ? 2 : 1;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const Value whole = expected.at(part / each);
    const Number right = rounded_to(real_type(view_.dtype()), part % each == 0 ? whole.real() : whole.imag());
    if (parts.get(part) == right) continue;
    return testing::AssertionFailure() << "part " << part % each << " of element " << part / each << " is "
                                       << parts.get(part) << ", not " << right;
  }
  return parts.guards_intact() ? testing::AssertionSuccess() : testing::AssertionFailure() << "a guard was written";
}

std::vector<Value> contracted(const Labelled& a, const Labelled& b, const Labelled& out,
                              const std::function<Value(const LetterIndex&, Value)>& finish,
                              const std::function<double(const LetterIndex&)>& weight) {
  LetterIndex extents;
  extents.fill(1);
  std::string summed;
  for (const Labelled* array : {&a, &b, &out}) {
    for (int axis = 0; axis < array->view().rank(); ++axis) {
      const char letter = array->letters()[axis];
      if (array->view().shape()[axis] != 1) extents[letter] = array->view().shape()[axis];
      if ((summed + out.letters()).find(letter) == std::string::npos) summed += letter;
    }
  }
  std::vector<Value> result;
  LetterIndex index{};
  for_each_index(out.letters(), extents, index, [&] {
    Value sum = 0;
    for_each_index(summed, extents, index, [&] { sum += a.at(index) * b.at(index) * weight(index); });
    result.push_back(finish(index, sum));
  });
  return result;
}

}  // namespace estoc::test
