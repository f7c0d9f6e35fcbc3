#include "bench/gemm_shape.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include <estoc/numeric/arithmetic.hpp>

#include "text.hpp"

namespace estoc::cli {
namespace {

/// `batched_in` lists the kinds of grouping in which this operand has one matrix per group.
Dims extents(const GemmShape& shape, std::int64_t rows, std::int64_t columns,
             std::initializer_list<GroupKind> batched_in) {
  if (!shape.groups) return shape.batches == 1 ? Dims{rows, columns} : Dims{shape.batches, rows, columns};
  if (std::find(batched_in.begin(), batched_in.end(), shape.groups->kind) == batched_in.end()) return {rows, columns};
  return {std::ssize(shape.groups->sizes), rows, columns};
}

Storage stored_operand(const GemmShape& shape, const Dims& extents, const OperandForm& form,
                       std::optional<DType> codes) {
  const bool scaled = codes || (is_fp8(shape.type) && shape.preparation != Preparation::sparsify);
  return {extents, codes.value_or(shape.type), !form.k_major, scaled ? std::optional(form.scaling) : std::nullopt};
}

/// The plain GEMM that one group of this size computes.
GemmShape one_group(GemmShape shape, GroupKind kind, std::int64_t size) {
  (kind == GroupKind::k_ends ? shape.k : shape.m) = size;
  shape.groups.reset();
  return shape;
}

}  // namespace

std::vector<Range> GroupSizes::ranges() const {
  const std::int64_t alignment = kind == GroupKind::group_ids ? group_alignment : 1;
  std::vector<Range> found;
  for (const std::int64_t size : sizes) {
    const std::int64_t begin = found.empty() || kind == GroupKind::counts ? 0 : round_up(found.back().end, alignment);
    found.push_back({begin, begin + size});
  }
  return found;
}

std::int64_t GroupSizes::mean() const {
  return ceil_div(std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0}), std::ssize(sizes));
}

GemmShape GemmShape::grouped(GroupKind kind, const std::vector<std::int64_t>& sizes) const {
  const GroupSizes division{kind, sizes};
  const std::int64_t end = division.ranges().back().end;
  GemmShape shape = *this;
  shape.groups = division;
  if (kind == GroupKind::ends) shape.m = end;
  if (kind == GroupKind::group_ids) shape.m = round_up(end, group_alignment);
  if (kind == GroupKind::k_ends) shape.k = end;
  return shape;
}

DType GemmShape::output_type() const {
  return output.value_or(is_fp8(type) ? DType::bf16 : is_integer(type) ? DType::s32 : type);
}

double GemmShape::alpha() const {
  return activation == Activation::none || is_integer(type) ? 1 : 1 / std::sqrt(static_cast<double>(k));
}

Storage GemmShape::stored_a() const { return stored_operand(*this, extents(*this, m, k, {GroupKind::counts}), a, {}); }

Storage GemmShape::stored_b() const {
  return stored_operand(*this, extents(*this, n, k, {GroupKind::ends, GroupKind::group_ids, GroupKind::counts}), b,
                        codes);
}

Storage GemmShape::stored_d() const {
  const std::int64_t columns = activation == Activation::swiglu ? n / 2 : n;
  return {extents(*this, m, columns, {GroupKind::counts, GroupKind::k_ends}), output_type(), column_major_d,
          is_fp8(output_type()) ? std::optional(Scaling{{1, 128}}) : std::nullopt};
}

Load GemmShape::load(const BenchDevice& device, std::size_t prepared_bytes) const {
  const bool prepared = preparation != Preparation::none;
  Load total;
  const auto add = [&](const GemmShape& plain) {
    if (plain.m == 0) return;
    total.operations += 2 * static_cast<double>(plain.batches * plain.m * plain.n) * static_cast<double>(plain.k);
    total.bytes +=
        static_cast<double>(plain.stored_a().bytes() + (prepared ? prepared_bytes : plain.stored_b().bytes()) +
                            plain.stored_d().bytes() * (plain.accumulates ? 2 : 1));
  };
  if (groups) {
    for (const std::int64_t size : groups->sizes) add(one_group(*this, groups->kind, size));
  } else {
    add(*this);
  }
  // One narrow weight may fit in a CPU's cache where the dense one beside it does not, which would flatter it.
  total.copies = prepared ? copies_beyond_caches(total.bytes) : copies_for(device, total.bytes);
  return total;
}

std::string GemmShape::name() const {
  const GemmShape each = groups ? one_group(*this, groups->kind, groups->mean()) : *this;
  const std::int64_t count = groups ? std::ssize(groups->sizes) : batches;
  return to_string(count == 1 ? Dims{each.m, n, each.k} : Dims{count, each.m, n, each.k});
}

std::string GemmShape::objection() const {
  constexpr std::int64_t largest = std::numeric_limits<std::int32_t>::max();
  if (std::min({m, n, k}) < 1 || std::max({m, n, k}) > largest) {
    return text("each of M, N and K must be from 1 to {}", largest);
  }
  if (batches < 1) return "there must be at least one batch";
  if (codes && is_sub_byte(*codes) && k % 2 != 0) return "K must be even for 4-bit weights";
  if (preparation == Preparation::sparsify && k % 4 != 0) return "K must be a multiple of 4 for sparse weights";
  const bool fits = std::max({m * n, m * k, n * k}) <= (std::int64_t{1} << 40) / batches;
  return fits ? "" : "no matrix may have more than 2^40 elements, over all its batches";
}

}  // namespace estoc::cli
