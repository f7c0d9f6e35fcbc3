#include "prepacked_layout.hpp"

#include <charconv>
#include <cstddef>

#include <estoc/error.hpp>

namespace estoc::python {
namespace {

constexpr std::string_view release = ESTOC_VERSION ":";

std::int64_t kind_of(Device device) {
  return device.kind == Device::Kind::cpu ? 0 : gpu_info(device.index).compute_capability;
}

/// Each number is followed by a space. A part is its rank, which is 0 if it is absent, then its type, its offset in
/// bytes, and each axis's extent and stride.
class LayoutReader {
 public:
  LayoutReader(std::string_view text, const View& memory, const Subject& subject)
      : text_(text), memory_(memory), subject_(subject) {
    require(text_.starts_with(release) && memory.dtype() == DType::u8 && memory.rank() == 1);
    require(memory.shape()[0] <= 1 || memory.strides()[0] == 1);
    text_.remove_prefix(release.size());
    require(number() == kind_of(memory.device()));
  }

  std::int64_t number(std::int64_t most = INT64_MAX) {
    std::int64_t value = -1;
    const char* const end = text_.data() + text_.size();
    const char* const last = std::from_chars(text_.data(), end, value).ptr;
    require(value >= 0 && value <= most && last != end);
    text_ = {last + 1, end};
    return value;
  }

  std::optional<View> optional_part() {
    const std::int64_t rank = number(3);
    if (rank == 0) return std::nullopt;
    const auto type = static_cast<DType>(number(static_cast<std::int64_t>(DType::e2m1)));
    const std::int64_t offset = number(memory_.shape()[0]);
    Dims shape;
    Dims strides;
    for (int axis = 0; axis < rank; ++axis) {
      shape.push_back(number());
      strides.push_back(number());
    }
    const View view(static_cast<const std::byte*>(memory_.data()) + offset, type, shape, strides, memory_.device());
    if (view.empty()) return view;
    std::int64_t elements = 1;
    for (int axis = 0; axis < rank; ++axis) elements += (shape[axis] - 1) * strides[axis];
    require(elements * size_in_bits(type) <= 8 * (memory_.shape()[0] - offset));
    return view;
  }

  View part() {
    const std::optional<View> found = optional_part();
    require(found.has_value());
    return *found;
  }

 private:
  void require(bool holds) const {
    if (holds) return;
    throw Error(Error::Kind::value, subject_.text() + " was prepacked by another release, for another kind of device " +
                                        "or in other memory, but it must be prepacked where it is used");
  }

  std::string_view text_;
  const View& memory_;
  const Subject& subject_;
};

}  // namespace

std::string prepacked_layout(Operand prepacked, const View& memory) {
  std::string text(release);
  const auto write = [&](std::initializer_list<std::int64_t> numbers) {
    for (const std::int64_t number : numbers) text.append(std::to_string(number)).push_back(' ');
  };
  const auto write_part = [&](const std::optional<View>& part) {
    if (!part) return write({0});
    write({part->rank(), static_cast<std::int64_t>(part->dtype()),
           static_cast<std::byte*>(part->data()) - static_cast<std::byte*>(memory.data())});
    for (int axis = 0; axis < part->rank(); ++axis) write({part->shape()[axis], part->strides()[axis]});
  };
  const Scaled& parts = *prepacked.scaled();
  write({kind_of(memory.device())});
  write_part(parts.data);
  write_part(parts.scales);
  write({parts.block[0], parts.block[1], parts.origin[0], parts.origin[1]});
  for (const std::optional<View>& part : {parts.zeros, parts.tensor_scale, parts.group_index}) write_part(part);
  const detail::Packing packing = prepacked.packing();
  write({static_cast<std::int64_t>(packing.axis), packing.sparse, packing.for_fp8, packing.sorted});
  return text;
}

PrepackedParts prepacked_parts(std::string_view layout, const View& memory, const Subject& subject) {
  LayoutReader in(layout, memory, subject);
  // Braces evaluate their items in order.
  return {{in.part(),
           in.part(),
           {in.number(), in.number()},
           {in.number(), in.number()},
           in.optional_part(),
           in.optional_part(),
           in.optional_part()},
          {static_cast<detail::MatrixAxis>(in.number(2)), in.number(1) == 1, in.number(1) == 1, in.number(1) == 1}};
}

}  // namespace estoc::python
