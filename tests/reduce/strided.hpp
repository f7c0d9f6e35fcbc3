// An operand of any rank and type on the device under test, with a copy on the host. All else in its memory is poison.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <estoc/estoc.hpp>

#include "support/device.hpp"

namespace estoc::test {

/// Holds every value of every element type.
using Number = long double;

Number rounded_to(DType type, Number value);

struct Placement {
  std::optional<Dims> strides{};  ///< Packed unless given.
  std::int64_t offset = 0;        ///< Elements between an aligned address and the lowest element.
};

/// The offset of each element, in row-major order.
std::vector<std::int64_t> offsets_of(const Dims& shape, const Dims& strides);

class Strided {
 public:
  Strided(DType type, const Dims& shape, const Placement& placement = {});

  [[nodiscard]] const View& view() const { return view_; }
  [[nodiscard]] std::size_t size() const { return offsets_.size(); }

  // These work on the host's copy, and number the elements in row-major order.
  [[nodiscard]] Number get(std::size_t element) const;
  void set(std::size_t element, Number value);
  void poison();
  [[nodiscard]] bool is_poison(std::size_t element) const;
  [[nodiscard]] bool guards_intact() const;
  [[nodiscard]] const std::vector<std::byte>& bytes() const { return host_; }

  void upload() { buffer_.copy_from_host(host_.data(), host_.size()); }
  void download() { buffer_.copy_to_host(host_.data(), host_.size()); }

 private:
  [[nodiscard]] std::size_t byte_of(std::size_t element) const;
  [[nodiscard]] std::vector<std::byte> all_poison() const;

  View view_;
  std::vector<std::int64_t> offsets_;
  std::int64_t first_ = 0;  // Elements from the start of memory to element 0.
  std::vector<std::byte> host_;
  Buffer buffer_;
};

}  // namespace estoc::test
