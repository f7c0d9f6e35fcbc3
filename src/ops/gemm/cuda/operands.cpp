#include "ops/gemm/cuda/operands.hpp"

#include <estoc/kernel/gemm/sparse_format.hpp>

#include "cuda/repack.hpp"

namespace estoc::detail {

TmaSource source_of(const Matrix& matrix, std::int64_t rows, std::int64_t columns, std::int64_t batches) {
  return {matrix.data, rows, columns, matrix.row_stride, batches, matrix.batch_stride};
}

bool suits_tma(const Matrix& matrix, std::int64_t rows, std::int64_t columns, std::int64_t batches) {
  return (matrix.column_stride == 1 || columns == 1) &&
         tma_rule_broken(source_of(matrix, rows, columns, batches), size_of(matrix.type)) == nullptr;
}

bool GemmOperand::readable() const {
  return major == arch::Major::k ? suits_tma(matrix.values, extent, depth, batches)
                                 : suits_tma(matrix.values.transposed(), depth, extent, batches);
}

TmaSource GemmOperand::source() const {
  return major == arch::Major::k ? source_of(matrix.values, extent, depth, batches)
                                 : source_of(matrix.values.transposed(), depth, extent, batches);
}

GemmOperand GemmOperand::as_stored() const {
  const Matrix& codes = matrix.values;
  if (matrix.sparse != MatrixAxis::none) return {{codes}, extent, round_up(depth, metadata_depth) / 2, batches};
  const int per_byte = 8 / size_in_bits(codes.type);
  // Shuffling moves codes into the padding of a row's last 16 bytes.
  const std::int64_t bytes = round_up(ceil_div(depth, per_byte), matrix.shuffled == MatrixAxis::none ? 1 : 16);
  const auto in_bytes = [&](std::int64_t stride) { return stride % per_byte == 0 ? stride / per_byte : stride; };
  return {
      {{codes.data, DType::u8, in_bytes(codes.batch_stride), in_bytes(codes.row_stride), 1}}, extent, bytes, batches};
}

GemmOperand operand_a(const GemmProblem& problem, arch::Major major) {
  return {problem.a, problem.m, problem.k, problem.batches, major};
}

GemmOperand operand_b(const GemmProblem& problem, arch::Major major) {
  return {problem.b.transposed(), problem.n, problem.k, problem.batches, major};
}

GemmOperand tokens_of(const KernelProblem& problem) {
  GemmOperand tokens = problem.transposed ? operand_b(problem, arch::Major::k) : operand_a(problem, arch::Major::k);
  if (problem.a_rows.present()) tokens.extent = problem.a_rows.rows;
  return tokens;
}

OperandCopies::Copy::Copy(const ScaledMatrix& source, const Extent& size, DType type, bool down, WorkspaceArena& arena)
    : from(source), extent(size) {
  if (source.values.batch_stride == 0 && source.scales.batch_stride == 0) extent.z = 1;
  const std::int64_t pitch = round_up(down ? extent.y : extent.x, 128 / size_of(type));
  const std::int64_t elements = (down ? extent.x : extent.y) * pitch;
  to = {arena.take(extent.z * elements * size_of(type)), type, extent.z == 1 ? 0 : elements, pitch, 1};
  if (down) to = to.transposed();
}

OperandCopies::Copies::Copies(const GemmOperand& operand, const OperandFormat& format, bool folds_scales,
                              WorkspaceArena& arena) {
  const ScaledMatrix& matrix = operand.matrix;
  const DType type = format.stored;
  if (operand.depth == 0 || format.converts) return;
  const bool folds = folds_scales && matrix.scales.present();
  if (folds || matrix.values.type != type || !operand.readable()) {
    values = {folds ? matrix : ScaledMatrix{matrix.values},
              {operand.depth, operand.extent, operand.batches},
              type,
              operand.major == arch::Major::mn,
              arena};
  }
  if (!folds && matrix.scales.present() && matrix.scales.type != DType::f32) {
    scales = {{matrix.scales},
              {matrix.columns.count(operand.depth), matrix.rows.count(operand.extent), operand.batches},
              DType::f32,
              true,
              arena};
  }
}

void OperandCopies::Copies::make(ScaledMatrix& matrix, const GemmProblem& problem, Stream stream) const {
  for (const auto& [copy, target] : {std::pair{&values, &matrix.values}, std::pair{&scales, &matrix.scales}}) {
    if (copy->extent.empty()) continue;
    repack(copy->from, copy->to, copy->extent, problem.device, problem.limits.max_sms, stream);
    *target = copy->to;
  }
  if (values.from.scales.present()) matrix.scales = {};
}

OperandCopies::OperandCopies(const KernelProblem& problem, const std::array<OperandFormat, 2>& formats,
                             WorkspaceArena& arena)
    : a_(operand_a(problem, formats[0].major), formats[0], problem.arithmetic.folds_scales(), arena),
      b_(operand_b(problem, formats[1].major), formats[1], problem.arithmetic.folds_scales(), arena) {}

bool OperandCopies::needed() const { return a_.needed() || b_.needed(); }

double OperandCopies::microseconds(const Pricing& pricing) const {
  const CostCoefficients& c = pricing.coefficients;
  double total = 0;
  for (const Copy* copy : {&a_.values, &a_.scales, &b_.values, &b_.scales}) {
    if (copy->extent.empty()) continue;
    const double bytes =
        static_cast<double>(copy->extent.volume()) * (size_of(copy->from.values.type) + size_of(copy->to.type));
    const auto tiles = static_cast<double>(blocks_covering(copy->extent, {repack_tile, repack_tile}).volume());
    total += c.copy_launch_microseconds +
             max(c.copy_slowdown * pricing.microseconds_to_move(bytes),
                 pricing.microseconds_of(
                     (c.copy_per_tile * tiles + c.copy_per_element * static_cast<double>(copy->extent.volume())) /
                     pricing.gpu.sm_count));
  }
  return total;
}

void OperandCopies::make(KernelProblem& problem, Stream stream) const {
  ScaledMatrix b = problem.b.transposed();
  a_.make(problem.a, problem, stream);
  b_.make(b, problem, stream);
  problem.b = b.transposed();
  // A copy of the caller's B is not constant. In a transposed problem that is A.
  if (b_.needed() || (a_.needed() && problem.transposed)) problem.constant_b = false;
}

}  // namespace estoc::detail
