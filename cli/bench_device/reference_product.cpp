#include "bench_device/reference_product.hpp"

#include <algorithm>

#include <estoc/gemm.hpp>
#include <estoc/manifest.hpp>
#include <estoc/numeric/arithmetic.hpp>
#include <estoc/quantize.hpp>
#include <estoc/reduce.hpp>

#include "bench_device/verifier.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

std::string reference_of(std::string_view operation, Device device) {
  for (const KernelInfo& kernel : kernels()) {
    if (kernel.operation == operation && kernel.device == device.kind && is_reference(kernel.name)) return kernel.name;
  }
  fail("this build has no reference {} for {}", operation, to_string(device));
}

View take_matrices(BenchDevice& device, DType type, const Dims& shape) {
  std::int64_t bytes = size_of(type);
  for (const std::int64_t extent : shape) bytes *= extent;
  return {device.take_array<std::byte>(bytes), type, shape, device.id()};
}

/// The reference gives each tile of 64x64 to one CTA or thread, so a few tiles with a long K would leave the rest idle.
std::int64_t slices_of_k(const Dims& product, std::int64_t k) {
  constexpr std::int64_t enough_tiles = 1024;
  constexpr std::int64_t long_k = 32768;
  constexpr std::int64_t least_slice = 1024;
  const std::int64_t tiles = ceil_div(product[1], 64) * ceil_div(product[2], 64);
  if (k < long_k || tiles == 0 || product[0] * tiles >= enough_tiles / 4) return 1;
  return std::min(enough_tiles / tiles, k / least_slice);
}

/// `count` runs of `depth` columns, from column `first` on, as a batch of matrices.
View column_slices(const OperandMatrix& matrix, std::int64_t first, std::int64_t count, std::int64_t depth,
                   Device device) {
  const Strided& values = matrix.values;
  return {static_cast<std::byte*>(values.data) + (values.offset + first * values.column_stride) * size_of(values.type),
          values.type,
          {count, matrix.rows, depth},
          {depth * values.column_stride, values.row_stride, values.column_stride},
          device};
}

}  // namespace

View reference_product(BenchDevice& device, Operand a, Operand b) {
  const OperandMatrix left = matrix_of(a);
  const OperandMatrix right = matrix_of(b).transposed();
  const bool integers = is_integer(left.values.type);
  const bool in_f64 = left.values.type == DType::f64 || right.values.type == DType::f64;
  const DType type = integers ? DType::s32 : in_f64 ? DType::f64 : DType::f32;
  const Dims shape{std::max(left.batches, right.batches), left.rows, right.rows};
  const View product = take_matrices(device, type, shape);
  const GemmOptions multiplying{.stream = device.stream(), .kernel = reference_of("gemm", device.id())};

  const std::int64_t k = left.columns;
  const std::int64_t slices = slices_of_k(shape, k);
  if (slices == 1 || left.scales.data != nullptr || right.scales.data != nullptr) {
    gemm(a, b, product, multiplying);
    return product;
  }

  // The last part is for the columns that the equal slices leave over, if any.
  const View parts = take_matrices(device, integers ? DType::s32 : DType::f64, {slices + 1, left.rows, right.rows});
  const ReduceOptions adding{.axes = Dims{0}, .stream = device.stream(), .kernel = reference_of("reduce", device.id())};
  const std::int64_t depth = k / slices;
  for (std::int64_t batch = 0; batch < shape[0]; ++batch) {
    const auto multiply = [&](std::int64_t part, std::int64_t count, std::int64_t columns) {
      gemm(column_slices(left.in_batch(batch), part * depth, count, columns, device.id()),
           column_slices(right.in_batch(batch), part * depth, count, columns, device.id()).transposed(),
           parts.slice(0, part, part + count), multiplying);
    };
    multiply(0, slices, depth);
    multiply(slices, 1, k % slices);
    reduce(parts, Reduction::sum, product.slice(0, batch, batch + 1), adding);
  }
  return product;
}

View reference_values(BenchDevice& device, const Scaled& codes) {
  const View values = take_matrices(device, DType::f32, codes.data.shape());
  // The CPU's fast path shares its code with the GEMM's. A GPU has only one kernel, which does not.
  const std::string kernel = device.on_gpu() ? "" : reference_of("dequantize", device.id());
  dequantize(codes, values, {.stream = device.stream(), .kernel = kernel});
  return values;
}

}  // namespace estoc::cli
