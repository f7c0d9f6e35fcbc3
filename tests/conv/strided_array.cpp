#include "strided_array.hpp"

namespace estoc::test {

StridedArray::StridedArray(DType type, const Dims& shape, const Placement& placement)
    : shape_(shape), strides_(shape), memory_(type, {lay_out(placement)}) {}

std::int64_t StridedArray::lay_out(const Placement& placement) {
  const int rank = shape_.size();
  std::vector<int> inner_first(rank);
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  if (placement.channels_first && rank > 2)
    std::rotate(inner_first.begin(), inner_first.begin() + 1, inner_first.end() - 1);
  std::int64_t length = 1;
  first_ = placement.offset;
  for (int depth = 0; depth < rank; ++depth) {
    const int axis = inner_first[depth];
    const std::int64_t extent = std::max<std::int64_t>(shape_[axis], 1);
    strides_[axis] = axis == placement.reversed_axis ? -length : length;
    if (axis == placement.reversed_axis) first_ += (extent - 1) * length;
    length = length * extent + (depth == 0 ? placement.pixel_padding : depth == 1 ? placement.row_padding : 0);
  }
  return placement.offset + length;
}

StridedArray::operator View() const {
  auto* const data = static_cast<std::byte*>(memory_.view().data()) + first_ * size_of(memory_.type());
  return {data, memory_.type(), shape_, strides_, device()};
}

std::int64_t StridedArray::place_of(std::int64_t element) const {
  std::int64_t place = first_;
  for (int axis = shape_.size() - 1; axis >= 0; element /= shape_[axis--]) {
    place += element % shape_[axis] * strides_[axis];
  }
  return place;
}

std::vector<double> StridedArray::fill(const std::function<double(std::int64_t)>& value) {
  std::vector<double> values(elements_of(shape_));
  for (std::int64_t element = 0; element < std::ssize(values); ++element) {
    const Index at{.column = place_of(element)};
    memory_.set(at, value(element));
    values[element] = memory_.get(at);
  }
  memory_.upload();
  return values;
}

testing::AssertionResult StridedArray::holds_within(const std::function<Interval(std::int64_t)>& expected) {
  std::vector<std::int64_t> elements(memory_.size(), -1);
  for (std::int64_t element = 0; element < elements_of(shape_); ++element) elements[place_of(element)] = element;
  return test::holds_within(
      memory_, [&](Index at) { return elements[at.column] < 0 ? unwritten : expected(elements[at.column]); });
}

testing::AssertionResult StridedArray::holds(const std::function<double(std::int64_t)>& expected) {
  return holds_within([&](std::int64_t element) { return Interval{expected(element), expected(element)}; });
}

}  // namespace estoc::test
