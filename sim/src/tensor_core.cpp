#include "tensor_core.hpp"

#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include <estoc/numeric/floats.hpp>

namespace estoc::sim::detail {
namespace {

/// The tensor core ignores the rest of a float, and so truncates it.
constexpr std::uint32_t tf32_bits = 0xFFFF'E000;

/// The value of each code.
template <class T>
const float* values_of() {
  static const std::vector<float> table = [] {
    std::vector<float> values(std::size_t{1} << bits_of<T>);
    for (std::size_t code = 0; code < values.size(); ++code) {
      using Code = std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>;
      values[code] = static_cast<float>(std::bit_cast<T>(static_cast<Code>(code)));
    }
    return values;
  }();
  return table.data();
}

const float* values_of(Operand type) {
  switch (type) {
    case Operand::f16: return values_of<f16>();
    case Operand::bf16: return values_of<bf16>();
    case Operand::e4m3: return values_of<e4m3>();
    case Operand::e5m2: return values_of<e5m2>();
    case Operand::s8: return values_of<std::int8_t>();
    case Operand::u8: return values_of<std::uint8_t>();
    default: return nullptr;
  }
}

template <class Code>
class Reader {
 public:
  static constexpr int depth = depth_bytes / sizeof(Code);

  explicit Reader(const PackedOperand& operand)
      : data_(static_cast<const std::byte*>(operand.data)),
        values_(values_of(operand.type)),
        row_step_(operand.major == arch::Major::k ? depth : 1),
        k_step_(operand.major == arch::Major::k ? 1 : 8) {}

  float operator()(int row, int k) const {
    Code code = 0;
    std::memcpy(&code, data_ + sizeof code * (row / 8 * 8 * depth + row % 8 * row_step_ + k * k_step_), sizeof code);
    if constexpr (sizeof code == sizeof(float)) {
      return std::bit_cast<float>(code & tf32_bits);
    } else {
      return values_[code];
    }
  }

 private:
  const std::byte* data_;
  const float* values_;
  int row_step_;
  int k_step_;
};

// Vectors run down the rows, so that B, much the larger operand, is decoded as it is used and never transposed.
template <class Code>
void multiply_add(const Reader<Code>& a, const Reader<Code>& b, Column* acc, int columns) {
  using Vector [[gnu::vector_size(16)]] = float;
  constexpr int depth = Reader<Code>::depth;
  Vector left[depth][warp_rows / 4];
  for (int k = 0; k < depth; ++k) {
    for (int row = 0; row < warp_rows; ++row) left[k][row / 4][row % 4] = a(row, k);
  }
  for (int column = 0; column < columns; ++column) {
    Vector total[warp_rows / 4];
    std::memcpy(total, &acc[column], sizeof total);
    for (int k = 0; k < depth; ++k) {
      const float right = b(column, k);
      for (int part = 0; part < warp_rows / 4; ++part) total[part] += left[k][part] * right;
    }
    std::memcpy(&acc[column], total, sizeof total);
  }
}

/// One instruction's products add up to less than 2^24, so float holds them exactly.
void multiply_add_integers(const PackedOperand& a, const PackedOperand& b, Column* acc, int columns) {
  std::vector<Column> products(columns);
  multiply_add(Reader<std::uint8_t>(a), Reader<std::uint8_t>(b), products.data(), columns);
  for (int column = 0; column < columns; ++column) {
    for (int row = 0; row < warp_rows; ++row) {
      acc[column][row] += static_cast<std::int32_t>(std::bit_cast<float>(products[column][row]));
    }
  }
}

}  // namespace

void multiply_add(const PackedOperand& a, const PackedOperand& b, Column* acc, int columns) {
  if (a.type == Operand::f16 || a.type == Operand::bf16) {
    multiply_add(Reader<std::uint16_t>(a), Reader<std::uint16_t>(b), acc, columns);
  } else if (a.type == Operand::tf32) {
    multiply_add(Reader<std::uint32_t>(a), Reader<std::uint32_t>(b), acc, columns);
  } else if (a.type == Operand::s8 || a.type == Operand::u8) {
    multiply_add_integers(a, b, acc, columns);
  } else {
    multiply_add(Reader<std::uint8_t>(a), Reader<std::uint8_t>(b), acc, columns);
  }
}

}  // namespace estoc::sim::detail
