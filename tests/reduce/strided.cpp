#include "reduce/strided.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include <estoc/detail/element.hpp>

namespace estoc::test {
namespace {

constexpr std::int64_t guard_elements = 256;

Number decode(DType type, const std::byte* from) {
  const auto read = [&]<class T>(T value) {
    std::memcpy(&value, from, sizeof value);
    return static_cast<Number>(static_cast<std::conditional_t<std::is_integral_v<T>, T, double>>(value));
  };
  return is_integer(type) ? detail::visit_integer_type(type, read) : detail::visit_float_type(type, read);
}

/// Integers wrap.
void encode(DType type, Number number, std::byte* to) {
  const auto write = [&]<class T>(T value) {
    value = static_cast<T>(static_cast<std::conditional_t<std::is_integral_v<T>, std::int64_t, double>>(number));
    std::memcpy(to, &value, sizeof value);
  };
  is_integer(type) ? detail::visit_integer_type(type, write) : detail::visit_float_type(type, write);
}

/// A large integer, or a NaN that no arithmetic makes.
std::uint64_t poison_of(DType type) {
  if (is_integer(type)) return 0x7d7d7d7d7d7d7d7d;
  return is_fp8(type) ? 0xff : ~std::uint64_t{2};
}

}  // namespace

Number rounded_to(DType type, Number value) {
  std::byte element[8];
  encode(type, value, element);
  return decode(type, element);
}

std::vector<std::int64_t> offsets_of(const Dims& shape, const Dims& strides) {
  std::vector<std::int64_t> offsets{0};
  for (int axis = 0; axis < shape.size(); ++axis) {
    std::vector<std::int64_t> finer;
    finer.reserve(offsets.size() * shape[axis]);
    for (const std::int64_t start : offsets) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) finer.push_back(start + i * strides[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

Strided::Strided(DType type, const Dims& shape, const Placement& placement)
    : view_(static_cast<void*>(nullptr), type, shape) {
  const Dims strides = placement.strides.value_or(view_.strides());
  offsets_ = offsets_of(shape, strides);
  const auto [lowest, highest] =
      offsets_.empty() ? std::ranges::minmax_result<std::int64_t>{} : std::ranges::minmax(offsets_);
  first_ = guard_elements + placement.offset - lowest;
  host_.resize((first_ + highest + 1 + guard_elements) * size_of(type));
  buffer_ = Buffer(device(), host_.size());
  view_ = View(static_cast<std::byte*>(buffer_.data()) + first_ * size_of(type), type, shape, strides, device());
  poison();
}

std::size_t Strided::byte_of(std::size_t element) const {
  return (first_ + offsets_[element]) * size_of(view_.dtype());
}

Number Strided::get(std::size_t element) const { return decode(view_.dtype(), &host_[byte_of(element)]); }

void Strided::set(std::size_t element, Number value) { encode(view_.dtype(), value, &host_[byte_of(element)]); }

std::vector<std::byte> Strided::all_poison() const {
  const std::uint64_t word = poison_of(view_.dtype());
  const auto bytes = static_cast<std::size_t>(size_of(view_.dtype()));
  std::vector<std::byte> image(host_.size());
  for (std::size_t at = 0; at < image.size(); ++at) image[at] = static_cast<std::byte>(word >> 8 * (at & (bytes - 1)));
  return image;
}

void Strided::poison() { host_ = all_poison(); }

bool Strided::is_poison(std::size_t element) const {
  return std::memcmp(&host_[byte_of(element)], host_.data(), size_of(view_.dtype())) == 0;
}

bool Strided::guards_intact() const {
  std::vector<std::byte> expected = all_poison();
  for (std::size_t element = 0; element < size(); ++element) {
    std::memcpy(&expected[byte_of(element)], &host_[byte_of(element)], size_of(view_.dtype()));
  }
  return expected == host_;
}

}  // namespace estoc::test
