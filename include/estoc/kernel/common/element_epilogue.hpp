// The epilogue of one element at a time, for kernels whose accumulators do not lie as a tensor core leaves them.
#pragma once

#include <type_traits>

#include <estoc/detail/accumulator_value.hpp>
#include <estoc/kernel/common/params.hpp>
#include <estoc/numeric/activate.hpp>

namespace estoc::detail {

/// Calls `visit` with a value of the type of C, D or the bias, which is one of those that go with `Value` accumulators.
template <class Value, class Visit>
ESTOC_DEVICE void with_stored_type(DType type, Visit visit) {
  if (std::is_integral_v<Value> || size_of(type) == sizeof(Value)) return visit(Value{});
  if constexpr (!std::is_integral_v<Value>) {
    if (type == DType::bf16) return visit(bf16{});
    if (type == DType::f16) return visit(f16{});
    if constexpr (std::is_same_v<Value, double>) visit(float{});
  }
}

template <class Value>
ESTOC_DEVICE Value load_as(const Matrix& matrix, int batch, int row, int column) {
  Value value{};
  const std::int64_t offset = matrix.offset(batch, row, column);
  with_stored_type<Value>(matrix.type,
                          [&]<class T>(T) { value = static_cast<Value>(static_cast<T*>(matrix.data)[offset]); });
  return value;
}

/// Applies alpha, the bias, C and the activation, in the order that `EpilogueOps` does. It has no scales.
template <class Value>
ESTOC_DEVICE Value finished(const EpilogueParams& epilogue, Value product, int batch, int row, int column) {
  const Value bias = epilogue.bias.present()
                         ? load_as<Value>(epilogue.bias, batch, 0, epilogue.transposed ? row : column)
                         : -Value{0};  // Which leaves the sign of a zero as it is.
  Value value = multiply_add(static_cast<Value>(epilogue.alpha), product, bias);
  if (epilogue.c.matrix.present()) {
    value =
        multiply_add(static_cast<Value>(epilogue.beta), load_as<Value>(epilogue.c.matrix, batch, row, column), value);
  }
  if constexpr (std::is_integral_v<Value>) {
    return epilogue.activation == Activation::relu ? estoc::max(value, 0) : value;
  } else {
    return activate(epilogue.activation, value);
  }
}

}  // namespace estoc::detail
