#include "bench/gemm_operands.hpp"

#include <algorithm>

#include <estoc/quantize.hpp>

#include "bench/weights.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

enum Seed : std::uint64_t { seed_of_a = 1, seed_of_b, seed_of_c, seed_of_bias };

constexpr int row_axis = -2;
constexpr int column_axis = -1;

std::vector<std::int32_t> numbers_of(const GroupSizes& groups, std::int64_t rows) {
  const bool per_row_ids = groups.kind == GroupKind::group_ids;
  std::vector<std::int32_t> numbers(per_row_ids ? static_cast<std::size_t>(rows) : 0, -1);
  std::int32_t group = 0;
  for (const auto& [begin, end] : groups.ranges()) {
    if (per_row_ids) {
      std::fill(numbers.begin() + begin, numbers.begin() + end, group++);
    } else {
      numbers.push_back(static_cast<std::int32_t>(end));
    }
  }
  return numbers;
}

/// A group's part of D, or of C.
Input output_of(const Input& d, GroupKind kind, std::int64_t group, const Range& range) {
  return kind == GroupKind::k_ends ? d.matrix(group) : d.matrix(group).slice(row_axis, range.begin, range.end);
}

std::vector<std::optional<Verifier>> verifiers_for(BenchDevice& device, const GroupSizes& groups, const GemmCopy& copy,
                                                   const GemmOptions& options) {
  const bool along_k = groups.kind == GroupKind::k_ends;
  std::vector<std::optional<Verifier>> verifiers;
  for (const Range& range : groups.ranges()) {
    const std::int64_t group = std::ssize(verifiers);
    verifiers.emplace_back();
    if (range.begin == range.end && !along_k) continue;
    const Input a = copy.a.matrix(group).slice(along_k ? column_axis : row_axis, range.begin, range.end);
    const Input b = along_k ? copy.b.slice(row_axis, range.begin, range.end) : copy.b.matrix(group);
    GemmOptions own = options;
    if (options.c) own.c = output_of({*options.c}, groups.kind, group, range).data;
    verifiers.back().emplace(device, a.operand(), b.operand(), Inputs::independent_with_mean_zero, own);
  }
  return verifiers;
}

/// What the call multiplies, which with `quantize_a` is not A itself.
Input multiplied_a(BenchDevice& device, const GemmShape& shape, const Input& a) {
  if (!shape.quantize_a) return a;
  const Storage storage{a.data.shape(), DType::e4m3, false, shape.a.scaling};
  Input codes = storage.at(device.take(storage.bytes()), device.id());
  quantize(a.data, codes.scaled.value(), {.stream = device.stream()});
  return codes;
}

Verdict check_unwritten(BenchDevice& device, const View& rows) {
  if (rows.empty()) return {};
  std::byte* const poison = device.take(sizeof(double));
  device.poison(poison, sizeof(double));
  return compare(device, matrix_of(rows), {.accumulator = {.values = {poison, rows.dtype()}}});
}

Verdict check_groups(BenchDevice& device, const GroupSizes& groups,
                     const std::vector<std::optional<Verifier>>& verifiers, const Input& d,
                     std::optional<DType> staged_in) {
  const std::vector<Range> ranges = groups.ranges();
  Verdict verdict;
  for (std::size_t index = 0; index < ranges.size() && verdict.failure.empty(); ++index) {
    const auto group = static_cast<std::int64_t>(index);
    if (const std::optional<Verifier>& verifier = verifiers[index]) {
      verdict.include(verifier->check(output_of(d, groups.kind, group, ranges[index]).operand(), staged_in),
                      text("group {}", group));
    }
    if (groups.kind == GroupKind::k_ends) continue;
    const bool is_last_of_matrix = groups.kind == GroupKind::counts || index + 1 == ranges.size();
    const Range idle{ranges[index].end, is_last_of_matrix ? matrix_of(d.data).rows : ranges[index + 1].begin};
    verdict.include(check_unwritten(device, output_of(d, groups.kind, group, idle).data),
                    text("the rows after group {}, which must not be written", group));
  }
  return verdict;
}

}  // namespace

Groups upload_groups(BenchDevice& device, const GroupSizes& groups, std::int64_t rows) {
  const std::vector<std::int32_t> numbers = numbers_of(groups, rows);
  const View values = device.upload(numbers.data(), DType::s32, {std::ssize(numbers)});
  return {groups.kind, values, groups.kind == GroupKind::counts ? groups.mean() : 0};
}

GemmOperands::GemmOperands(BenchDevice& device, GemmShape shape, std::optional<int> copies)
    : device_(&device), shape_(std::move(shape)) {
  const Weights source(device, shape_, seed_of_b);
  load_ = shape_.load(device, source.bytes());
  load_.copies = copies.value_or(load_.copies);
  const std::vector<Input> activations = random_inputs(device, shape_.stored_a(), seed_of_a, load_.copies);
  const std::vector<Input> weights = source.copies(load_.copies);
  const Storage d = shape_.stored_d();
  for (std::size_t copy = 0; copy < weights.size(); ++copy) {
    copies_.push_back({activations[copy], weights[copy].transposed(), {device, d}});
  }
  if (shape_.bias) {
    const DType type = is_fp8(d.type) ? DType::bf16 : d.type;
    bias_.emplace(random_inputs(device, {{1, shape_.n}, type}, seed_of_bias, 1).front().data.data(), type,
                  Dims{shape_.n}, device.id());
  }
  GemmOptions epilogue = options(0);
  if (shape_.accumulates) {
    const View addend = addend_.emplace(random_inputs(device, d, seed_of_c, 1).front()).data;
    for (const GemmCopy& copy : copies_) device.copy(copy.d.view().data(), addend.data(), d.bytes());
    epilogue.c = addend;
  }
  const GemmCopy& first = copies_.front();
  if (const std::optional<GroupSizes>& division = shape_.groups) {
    groups_ = upload_groups(device, *division, shape_.m);
    verifiers_ = verifiers_for(device, *division, first, epilogue);
  } else {
    const Input a = multiplied_a(device, shape_, first.a);
    const Input b = source.values().transposed();
    verifiers_ = {Verifier(device, a.operand(), b.operand(), Inputs::independent_with_mean_zero, epilogue,
                           source.rounding(first.b.operand()))};
  }
  device.wait();
}

GemmOptions GemmOperands::options(int copy, GemmOptions settings) const {
  if (shape_.accumulates) settings.c = (*this)[copy].d.view();
  settings.alpha = shape_.alpha();
  settings.bias = bias_;
  settings.activation = shape_.activation;
  settings.math = shape_.math;
  if (shape_.quantize_a) settings.quantize_a = shape_.a.scaling.block;
  return settings;
}

Check GemmOperands::check(std::optional<DType> staged_in) const {
  return [device = device_, groups = shape_.groups, verifiers = verifiers_, staged_in](const Input& d) {
    if (groups) return check_groups(*device, *groups, verifiers, d, staged_in);
    return verifiers.front().value().check(d.operand(), staged_in);
  };
}

void GemmOperands::judge(Provider& provider, std::optional<DType> staged_in) const {
  const GuardedOutput& d = copies_.front().d;
  d.judge(provider, check(staged_in));
  if (!addend_) return;
  provider.accumulates = true;
  provider.poison = [poison = provider.poison, device = device_, to = d.view().data(), from = addend_->data.data(),
                     bytes = shape_.stored_d().bytes()] {
    poison();
    device->copy(to, from, bytes);
  };
}

}  // namespace estoc::cli
