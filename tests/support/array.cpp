#include "support/array.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <iomanip>
#include <sstream>

#include <estoc/detail/scaled_element.hpp>
#include <estoc/numeric/arithmetic.hpp>

namespace estoc::test {
namespace {

/// A NaN in every floating-point type, and a large number in s32. Arrays differ in its low bits, so that one's poison
/// shows when it is copied into another's.
std::uint64_t next_poison(DType type) {
  static std::atomic<std::uint64_t> arrays = 0;
  if (is_sub_byte(type)) return 0xff;
  const std::uint64_t ones = type == DType::s32 ? 0x5A5A'5A7F : ~std::uint64_t{0} >> (64 - 8 * size_of(type));
  return size_of(type) == 1 ? ones : ones - 1 - arrays++ % 61;
}

template <class Visit>
auto visit_type(DType type, Visit visit) {
  switch (type) {
    case DType::s8: return visit(std::int8_t{});
    case DType::u8: return visit(std::uint8_t{});
    case DType::s32: return visit(std::int32_t{});
    case DType::s64: return visit(std::int64_t{});
    case DType::e8m0: return visit(e8m0{});
    default: return detail::visit_float_type(type, visit);
  }
}

/// What holds an element: a whole byte, for one of 4 bits.
int bytes_of(DType type) { return ceil_div(size_in_bits(type), 8); }

/// The nearest that 4-bit elements can have, whose lines start on bytes and run forwards.
Storage in_whole_bytes(Storage storage) {
  storage.padding *= 2;
  storage.offset *= 2;
  storage.step = storage.step == 1 ? 1 : 2 * storage.step;
  int& inner = storage.directions.at(storage.order == Order::row_major ? 2 : 1);
  if (storage.step == 1) inner = std::abs(inner);
  return storage;
}

double rounded(DType type, double value) {
  return visit_type(type, [&]<class T>(T) { return static_cast<double>(static_cast<T>(value)); });
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Storage& storage) {
  out << (storage.order == Order::row_major ? "row-major" : "column-major");
  if (storage.pitch_alignment != Storage{}.pitch_alignment) out << " aligned to " << storage.pitch_alignment;
  if (storage.padding != 0) out << " padding " << storage.padding;
  if (storage.offset != 0) out << " offset " << storage.offset;
  if (storage.step != 1) out << " step " << storage.step;
  if (storage.directions != Storage{}.directions) {
    out << " directions " << Index{storage.directions[0], storage.directions[1], storage.directions[2]};
  }
  return out;
}

std::ostream& operator<<(std::ostream& out, const Index& index) {
  return out << "[" << index.batch << ", " << index.row << ", " << index.column << "]";
}

Array::Array(DType type, const Dims& shape, const Storage& wanted, Device where)
    : shape_(shape), poison_(next_poison(type)) {
  const Storage storage = is_sub_byte(type) ? in_whole_bytes(wanted) : wanted;
  const int bits = size_in_bits(type);
  const int missing = 3 - shape.size();
  Dims extents{1, 1, 1};
  for (int axis = missing; axis < 3; ++axis) extents[axis] = shape[axis - missing];
  extents_ = {extents[0], extents[1], extents[2]};

  const int inner = storage.order == Order::row_major ? 2 : 1;
  const int outer = 3 - inner;
  Dims strides{0, 0, 0};
  strides[inner] = storage.step;
  strides[outer] = round_up(extents[inner] * storage.step, max(8 * storage.pitch_alignment / bits, 1));
  strides[outer] += storage.padding;
  strides[0] = strides[outer] * extents[outer];

  std::int64_t first = storage.offset;
  std::int64_t span = storage.offset + 1;
  for (int axis = 0; axis < 3; ++axis) {
    strides[axis] *= storage.directions.at(axis);
    const std::int64_t reach = max(extents[axis] - 1, 0) * std::abs(strides[axis]);
    span += reach;
    if (strides[axis] < 0) first += reach;
    if (axis >= missing) strides_.push_back(strides[axis]);
  }
  start_ = storage.guard_bytes + first * bits / 8;
  host_.resize(2 * storage.guard_bytes + ceil_div(span * bits, 8));
  matrix_ = {host_.data() + start_, type, batches() == 1 ? 0 : strides[0], strides[1], strides[2]};
  buffer_ = Buffer(where, host_.size());
  poison();
}

View Array::view() const {
  return {static_cast<std::byte*>(buffer_.data()) + start_, matrix_.type, shape_, strides_, buffer_.device()};
}

View Array::host_view() const { return {matrix_.data, matrix_.type, shape_, strides_, Device::cpu()}; }

double Array::get(Index index) const {
  if (is_sub_byte(type()))
    return detail::load_number<double>(matrix_, matrix_.offset(index.batch, index.row, index.column));
  return visit_type(
      type(), [&]<class T>(T) { return static_cast<double>(matrix_.at<T>(index.batch, index.row, index.column)); });
}

void Array::set(Index index, double value) {
  if (is_sub_byte(type())) {
    const std::uint8_t code = type() == DType::e2m1 ? e2m1(value).bits : static_cast<int>(value) & 15;
    return store_packed(static_cast<std::uint8_t*>(matrix_.data), matrix_.offset(index.batch, index.row, index.column),
                        u4::from_bits(code));
  }
  if (matrix_.type == DType::e5m2 && std::isinf(value)) {
    // Converting would saturate, and the test wants the infinity that the format has.
    matrix_.at<e5m2>(index.batch, index.row, index.column) = e5m2::from_bits(value > 0 ? 0x7c : 0xfc);
    return;
  }
  visit_type(type(), [&]<class T>(T) { matrix_.at<T>(index.batch, index.row, index.column) = static_cast<T>(value); });
}

std::size_t Array::byte_offset(Index index) const {
  // A shift rounds down, where a division would round a negative offset up.
  return start_ + (matrix_.offset(index.batch, index.row, index.column) * size_in_bits(matrix_.type) >> 3);
}

std::uint64_t Array::bits(Index index) const {
  std::uint64_t word = 0;
  std::memcpy(&word, &host_[byte_offset(index)], bytes_of(matrix_.type));
  return word;
}

bool Array::is_poison(Index index) const { return bits(index) == poison_; }

std::vector<std::byte> Array::all_poison() const {
  std::vector<std::byte> image(host_.size());
  std::memcpy(image.data(), &poison_, bytes_of(matrix_.type));
  for (std::size_t done = bytes_of(matrix_.type); done < image.size(); done *= 2) {
    std::memcpy(&image[done], image.data(), std::min(done, image.size() - done));
  }
  return image;
}

testing::AssertionResult Array::guards_intact() const {
  std::vector<std::byte> expected = all_poison();
  for_each([&](Index index) {
    std::memcpy(&expected[byte_offset(index)], &host_[byte_offset(index)], bytes_of(matrix_.type));
  });
  if (std::memcmp(expected.data(), host_.data(), host_.size()) == 0) return testing::AssertionSuccess();
  const auto stray = std::mismatch(host_.begin(), host_.end(), expected.begin()).first - host_.begin();
  return testing::AssertionFailure() << "byte " << stray - static_cast<std::ptrdiff_t>(start_)
                                     << " was written, and it is outside the array's elements";
}

void Array::fill(const std::function<double(Index)>& value) {
  for_each([&](Index index) { set(index, value(index)); });
  upload();
}

void Array::fill(double value) {
  fill([value](Index /*index*/) { return value; });
}

void Array::poison() {
  std::memcpy(host_.data(), all_poison().data(), host_.size());
  upload();
}

void Array::upload() { buffer_.copy_from_host(host_.data(), host_.size()); }

void Array::download() { buffer_.copy_to_host(host_.data(), host_.size()); }

testing::AssertionResult holds_within(Array& output, const std::function<Interval(Index)>& expected) {
  constexpr int most_shown = 4;
  output.download();
  const DType type = output.type();
  std::int64_t wrong = 0;
  Index last;
  std::ostringstream shown;
  output.for_each([&](Index index) {
    const Interval range = expected(index);
    const double actual = output.get(index);
    const double low = rounded(type, range.low);
    const double high = rounded(type, range.high);
    // The only NaN of e8m0 is its poison.
    const bool new_nan = std::isnan(actual) && (type == DType::e8m0 || !output.is_poison(index));
    const bool right = new_nan ? range.or_nan || std::isnan(low) : low <= actual && actual <= high;
    if (range.written ? right : output.is_poison(index)) return;
    last = index;
    if (++wrong > most_shown) return;
    shown << std::setprecision(10) << "\n  " << index << " is " << actual;
    if (!range.written) {
      shown << ", but it must not be written";
      return;
    }
    shown << (output.is_poison(index) ? " (never written)" : "") << ", not " << low;
    if (low < high) shown << " to " << high;
  });
  if (wrong == 0) return output.guards_intact();
  return testing::AssertionFailure() << wrong << " of " << to_string(output.view().shape())
                                     << " elements are wrong, the last at " << last << ":" << shown.str();
}

testing::AssertionResult holds(Array& output, const std::function<double(Index)>& expected) {
  return holds_within(output, [&](Index index) {
    const double value = expected(index);
    return Interval{value, value};
  });
}

testing::AssertionResult holds(Array& output, double expected) {
  return holds(output, [expected](Index /*index*/) { return expected; });
}

}  // namespace estoc::test
