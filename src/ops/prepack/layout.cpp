#include "ops/prepack/layout.hpp"

#include <estoc/kernel/gemm/code_format.hpp>

namespace estoc::detail {
namespace {

bool is_signed_integer(DType type) { return type == DType::s4 || type == DType::s8; }

DType shuffled_scale_type(const ScaledMatrix& weight, DType a_dtype) {
  return weight.values.type == DType::e2m1 && size_of(weight.scales.type) == 1 ? weight.scales.type : a_dtype;
}

bool suits_hopper(const PrepackProblem& problem, DType a_dtype) {
  const ScaledMatrix& weight = problem.from;
  if (problem.empty() || problem.device.kind != Device::Kind::cuda) return false;
  if (a_dtype != DType::f16 && a_dtype != DType::bf16) return false;
  if (weight.scattered != MatrixAxis::none || gpu_info(problem.device.index).compute_capability != 90) return false;
  return code_format(weight.values.type, shuffled_scale_type(weight, a_dtype), weight.columns, problem.columns) !=
         CodeFormat::none;
}

}  // namespace

PrepackedLayout::PrepackedLayout(const PrepackProblem& problem, const Dims& shape, DType a_dtype, std::byte* memory)
    : shuffled(suits_hopper(problem, a_dtype) ? MatrixAxis::columns : MatrixAxis::none),
      parts(lay_out(problem, shape, a_dtype, memory)) {}

Scaled PrepackedLayout::lay_out(const PrepackProblem& problem, const Dims& shape, DType a_dtype, std::byte* memory) {
  const ScaledMatrix& from = problem.from;
  const bool shuffles = shuffled != MatrixAxis::none;
  // The next part: a matrix for each batch, which is row-major unless it runs `down`.
  const auto take = [&](DType type, std::int64_t rows, std::int64_t columns, bool down, int line_bytes) {
    const std::int64_t pitch = round_up(max(down ? rows : columns, 1), max(8 * line_bytes / size_in_bits(type), 1));
    const std::int64_t elements = pitch * (down ? columns : rows);
    Dims extents;
    Dims strides;
    if (shape.size() == 3) {
      extents.push_back(problem.batches);
      strides.push_back(elements);
    }
    for (const std::int64_t extent : {rows, columns}) extents.push_back(extent);
    for (const std::int64_t stride : {down ? 1 : pitch, down ? pitch : 1}) strides.push_back(stride);
    const View part(memory + bytes, type, extents, strides, problem.device);
    bytes += static_cast<std::size_t>(round_up(problem.batches * elements * size_in_bits(type) / 8, 16));
    return part;
  };

  DType codes = from.values.type;
  if (shuffles && from.zeros.present()) codes = is_sub_byte(codes) ? DType::u4 : DType::u8;
  const Blocking rows = shuffles ? Blocking{} : from.rows;
  const std::int64_t groups =
      from.scattered != MatrixAxis::none ? from.scattered_blocks : from.columns.count(problem.columns);
  const auto take_blocks = [&](DType type) {
    return take(type, rows.count(problem.rows), groups, shuffles, shuffles ? 16 : 1);
  };
  Scaled result{take(codes, problem.rows, problem.columns, false, 16),
                take_blocks(shuffles ? shuffled_scale_type(from, a_dtype) : from.scales.type),
                {rows.block, from.columns.block},
                {rows.origin, from.columns.origin}};
  if (from.zeros.present()) {
    result.zeros = take_blocks(!shuffles && is_signed_integer(from.zeros.type) ? DType::s8 : DType::u8);
  }
  if (shuffles || from.tensor_scale.present()) {
    result.tensor_scale =
        take(DType::f32, shuffles || from.tensor_scale.row_stride != 0 ? problem.rows : 1, 1, false, 1);
  }
  if (from.scattered != MatrixAxis::none) {
    const View index = take(DType::s32, 1, problem.columns, false, 1);
    const Dims vectors = shape.size() == 3 ? Dims{problem.batches, problem.columns} : Dims{problem.columns};
    result.group_index = View(index.data(), DType::s32, vectors, problem.device);
  }
  return result;
}

}  // namespace estoc::detail
