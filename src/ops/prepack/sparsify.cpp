#include <estoc/kernel/gemm/sparse_format.hpp>
#include <estoc/sparsify.hpp>

#include "core/dispatch.hpp"
#include "core/scaled_check.hpp"
#include "ops/prepack/parts.hpp"
#include "ops/prepack/problem.hpp"

namespace estoc {
namespace detail {
namespace {

constexpr Packing sparse_packing{MatrixAxis::columns, true};

/// A checked weight, and where its compressed parts would lie.
class SparseWeight {
 public:
  explicit SparseWeight(Operand weight) : weight_(weight), argument_{"sparsify", "weight", weight.data()} {
    if (weight.packing().axis != MatrixAxis::none) fail(argument_.subject(), " is prepacked, but it must not be");
    require_matrix(argument_);
    require_type(argument_, {DType::f16, DType::bf16, DType::e4m3, DType::s8});
    require_reachable(argument_, argument_);
    dense_ = checked_scaled_matrix(argument_, weight);
    if (weight.scaled() == nullptr) return;
    if (dense_.columns.count(argument_.columns()) > 1 || !dense_.is_values_and_scales()) {
      fail(argument_.subject(), " is ", argument_.view.shape(), " in ", Dims{dense_.rows.block, dense_.columns.block},
           " blocks, but it may have only scales that do not change along K, and no other parts");
    }
  }

  [[nodiscard]] const Argument& argument() const { return argument_; }

  [[nodiscard]] Scaled take_parts(PartArena& arena) const {
    const View& dense = argument_.view;
    const std::int64_t words = ceil_div(argument_.columns(), metadata_depth);
    const View kept = arena.take(dense.dtype(), argument_.rows(), words * metadata_depth / 2, true);
    Dims strides = kept.strides();
    strides[strides.size() - 1] = 0;
    Scaled parts{{kept.data(), kept.dtype(), dense.shape(), strides, kept.device()},
                 arena.take_by_columns(DType::f16, argument_.rows(), words),
                 {1, metadata_depth}};
    if (weight_.scaled() != nullptr) parts.tensor_scale = arena.take(DType::f32, argument_.rows(), 1, false);
    return parts;
  }

  [[nodiscard]] std::size_t bytes() const {
    PartArena arena(argument_.view);
    static_cast<void>(take_parts(arena));
    return arena.used();
  }

  [[nodiscard]] SparsifyProblem problem(const Scaled& parts, const SparsifyOptions& options) const {
    require_not_negative(argument_.call, "max_threads", options.max_threads);
    return {argument_.view.device(),
            argument_.batches(),
            argument_.rows(),
            argument_.columns(),
            options.prune ? SparsifyProblem::Work::prune : SparsifyProblem::Work::compress,
            dense_,
            checked_scaled_matrix(argument_.part(parts.data, {}), {parts, sparse_packing}),
            {options.max_threads}};
  }

  [[nodiscard]] CallOptions call_options(const SparsifyOptions& options) const {
    return {.call = argument_.call, .stream = options.stream, .kernel = options.kernel, .allocator = options.allocator};
  }

 private:
  Operand weight_;
  Argument argument_;
  ScaledMatrix dense_;
};

}  // namespace
}  // namespace detail

std::size_t sparsified_bytes(Operand weight) { return detail::SparseWeight(weight).bytes(); }

Prepacked sparsify(Operand weight, const SparsifyOptions& options) {
  const detail::SparseWeight checked(weight);
  const detail::PartMemory memory(checked.argument(), weight.scaled(), options.memory, checked.bytes());
  detail::PartArena arena(weight.data(), memory.start);
  const Scaled parts = checked.take_parts(arena);
  detail::dispatch(checked.problem(parts, options), checked.call_options(options));
  return {parts, detail::sparse_packing, memory.owned};
}

std::vector<Candidate> sparsify_candidates(Operand weight, const SparsifyOptions& options) {
  const detail::SparseWeight checked(weight);
  detail::PartArena arena(weight.data());
  return detail::candidates(checked.problem(checked.take_parts(arena), options), checked.call_options(options));
}

}  // namespace estoc
