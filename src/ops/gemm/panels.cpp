#include "ops/gemm/panels.hpp"

#include "core/submatrix.hpp"

namespace estoc::detail {
namespace {

/// The most that the copy of a panel should take.
double panel_bytes(const GemmProblem& problem) {
  if (problem.device.kind == Device::Kind::cpu) return 4 << 20;
  // Smaller panels would leave SMs without a tile, so a call that is limited to some of them needs only their share.
  constexpr double bytes_per_sm = 512 << 10;
  const int sms = gpu_info(problem.device.index).sm_count;
  return bytes_per_sm * (problem.limits.max_sms > 0 ? min(problem.limits.max_sms, sms) : sms);
}

/// Panels hold whole tiles of every kernel, and start as well aligned as the operands do.
std::int64_t feature_step(Device device) { return device.kind == Device::Kind::cpu ? 64 : 256; }

/// A sparse weight is expanded in its own type. On a GPU, an FP8 one is widened to that of the activations.
int copy_bytes_per_element(const GemmProblem& problem, const ScaledMatrix& weight, const ScaledMatrix& tokens) {
  const int own = size_in_bits(weight.values.type) / 8;
  const int wide = size_in_bits(tokens.values.type) / 8;
  const bool widens = problem.device.kind == Device::Kind::cuda && wide > own;
  return (weight.sparse != MatrixAxis::none ? own : 0) + (widens ? wide : 0);
}

/// Only the device knows where groups of rows start in their one matrix, and no address names half of a byte.
bool can_part_matrices(const GemmProblem& problem, const ScaledMatrix& tokens) {
  const auto share_bytes = [](const Matrix& part) { return is_sub_byte(part.type) && part.batch_stride % 2 != 0; };
  const bool by_counts = problem.grouping.kind == GroupKind::counts;
  return (!problem.grouping.present() || by_counts) && !share_bytes(tokens.values) && !share_bytes(tokens.zeros);
}

Grouping some_counts(Grouping counts, Range groups) {
  const std::int64_t bytes = groups.begin * counts.stride * size_of(counts.wide ? DType::s64 : DType::s32);
  counts.values = static_cast<const std::byte*>(counts.values) + bytes;
  counts.groups = groups.size();
  return counts;
}

}  // namespace

bool has_fp8_weight(const GemmProblem& problem) {
  return is_fp8(problem.b.values.type) && size_in_bits(problem.a.values.type) > 8 && problem.has_ordinary_operands();
}

Panels::Cut Panels::Cut::of(std::int64_t extent, double longest, std::int64_t step) {
  if (static_cast<double>(extent) <= longest) return {extent, extent, 1};
  const std::int64_t most = max(static_cast<std::int64_t>(longest) / step, 1) * step;
  const std::int64_t count = ceil_div(extent, most);
  return {extent, round_up(ceil_div(extent, count), step), count};
}

Panels::Panels(const GemmProblem& problem) : problem_(problem), weight_is_a_(problem.a.sparse != MatrixAxis::none) {
  const std::int64_t features = weight_is_a_ ? problem.m : problem.n;
  features_ = {features, features};
  matrices_ = {problem.batches, problem.batches};
  if (!problem.has_sparse_operand() && !has_fp8_weight(problem)) return;
  const ScaledMatrix& weight = weight_is_a_ ? problem.a : problem.b;
  const ScaledMatrix& tokens = weight_is_a_ ? problem.b : problem.a;
  const double feature_bytes = static_cast<double>(problem.k) * copy_bytes_per_element(problem, weight, tokens);
  if (feature_bytes == 0) return;

  const bool batched = weight.values.batch_stride != 0;
  const bool parts = batched && can_part_matrices(problem, tokens);
  const double copies = batched ? static_cast<double>(problem.batches) : 1;
  const double room = panel_bytes(problem) / feature_bytes;  // In features of one matrix.
  copy_bytes_ = copies * static_cast<double>(features) * feature_bytes;
  // Groups and picked rows are numbered by D's rows, so those stay whole.
  if (!weight_is_a_ || (!problem.grouping.along_m() && !problem.picks_rows())) {
    features_ = Cut::of(features, parts ? room : room / copies, feature_step(problem.device));
  }
  if (parts) matrices_ = Cut::of(problem.batches, features_.count > 1 ? 1 : room / static_cast<double>(features), 1);
}

GemmProblem Panels::operator[](std::int64_t index) const {
  const Range features = features_[index % features_.count];
  const Range matrices = matrices_[index / features_.count];
  const auto move = [&](const Matrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
    Matrix part = moved_to(matrix, batch, row, column);
    if (matrices.size() == 1) part.batch_stride = 0;
    return part;
  };
  const std::int64_t row = weight_is_a_ ? features.begin : 0;
  const std::int64_t column = weight_is_a_ ? 0 : features.begin;
  GemmProblem panel = problem_;
  panel.batches = matrices.size();
  (weight_is_a_ ? panel.m : panel.n) = features.size();
  panel.a = with_parts_moved(problem_.a, matrices.begin, row, 0, move);
  panel.b = with_parts_moved(problem_.b, matrices.begin, 0, column, move);
  for (Matrix* matrix : {&panel.c, &panel.bias, &panel.d}) *matrix = move(*matrix, matrices.begin, row, column);
  if (matrices_.count > 1 && panel.grouping.present()) panel.grouping = some_counts(panel.grouping, matrices);
  return panel;
}

}  // namespace estoc::detail
