#include "ops/prepack/layout.hpp"

#include <estoc/kernel/gemm/code_format.hpp>

namespace estoc::detail {
namespace {

DType shuffled_scale_type(const ScaledMatrix& weight, DType a_dtype) {
  if (weight.values.type == DType::e2m1 && size_of(weight.scales.type) == 1) return weight.scales.type;
  return size_of(a_dtype) == 2 ? a_dtype : weight.scales.type == DType::f16 ? DType::f16 : DType::bf16;
}

Packing packing_of(const PrepackProblem& problem, DType a_dtype, bool sorted) {
  const ScaledMatrix& weight = problem.from;
  const Packing plain{.sorted = sorted};
  if (problem.empty() || problem.device.kind != Device::Kind::cuda) return plain;
  // Bytes by bytes go to the tensor core as they are.
  if (a_dtype == DType::f32 || (size_of(a_dtype) == 1 && !is_sub_byte(weight.values.type))) return plain;
  const bool scattered = weight.scattered != MatrixAxis::none && !sorted;
  if (scattered || gpu_info(problem.device.index).compute_capability != 90) return plain;
  const CodeFormat format =
      code_format(weight.values.type, shuffled_scale_type(weight, a_dtype), weight.columns, problem.columns);
  if (format == CodeFormat::none) return plain;
  const bool symmetric = weight.values.type == DType::s4 && !weight.zeros.present();
  return {.axis = MatrixAxis::columns,
          .for_fp8 = a_dtype == DType::e4m3 && format == CodeFormat::int4 && symmetric,
          .sorted = sorted};
}

/// A byte for each zero point would add several percent to fine groups. Coarse ones keep it, which is quicker to read.
/// Only zero points of the codes' own type are sure to fit in it once both are made unsigned.
DType zero_type(const PrepackProblem& problem, DType codes, bool shuffles) {
  const ScaledMatrix& from = problem.from;
  const bool fine = !from.columns.uniform_over(coarse_group, problem.columns);
  if (fine && is_sub_byte(codes) && from.zeros.type == from.values.type) return codes;
  return !shuffles && is_signed_integer(from.zeros.type) ? DType::s8 : DType::u8;
}

Scaled take_parts(const PrepackProblem& problem, DType a_dtype, const Packing& packing, PartArena& arena) {
  const bool shuffles = packing.axis != MatrixAxis::none;
  const ScaledMatrix& from = problem.from;
  const bool scattered = from.scattered != MatrixAxis::none;
  DType codes = from.values.type;
  if (shuffles && from.zeros.present()) codes = is_sub_byte(codes) ? DType::u4 : DType::u8;
  const Blocking rows = shuffles ? Blocking{} : from.rows;
  const std::int64_t groups = scattered ? from.scattered_blocks : from.columns.count(problem.columns);
  const auto take_blocks = [&](DType type) {
    return shuffles ? arena.take_by_columns(type, problem.rows, groups)
                    : arena.take(type, rows.count(problem.rows), groups, false);
  };
  Scaled parts{arena.take(codes, problem.rows, problem.columns, true),
               take_blocks(shuffles ? shuffled_scale_type(from, a_dtype) : from.scales.type),
               {rows.block, from.columns.block},
               {rows.origin, from.columns.origin}};
  if (from.zeros.present()) parts.zeros = take_blocks(zero_type(problem, codes, shuffles));
  if (shuffles || from.tensor_scale.present()) {
    const bool by_rows = shuffles || from.tensor_scale.row_stride != 0;
    parts.tensor_scale = arena.take(DType::f32, by_rows ? problem.rows : 1, 1, false);
  }
  if (scattered) {
    const View index = arena.take(DType::s32, 1, problem.columns, false);
    const bool each = index.rank() == 3 && !packing.sorted;
    const Dims vectors = each ? Dims{problem.batches, problem.columns} : Dims{problem.columns};
    parts.group_index = View(index.data(), DType::s32, vectors, problem.device);
  }
  return parts;
}

}  // namespace

PrepackedLayout::PrepackedLayout(const PrepackProblem& problem, DType a_dtype, bool sorted, PartArena arena)
    : packing(packing_of(problem, a_dtype, sorted)),
      parts(take_parts(problem, a_dtype, packing, arena)),
      bytes(arena.used()) {}

}  // namespace estoc::detail
