#include "support/factor.hpp"

namespace estoc::test {
namespace {

Dims with_batches(const Array& values, bool batched, std::int64_t rows, std::int64_t columns) {
  return batched && values.view().rank() == 3 ? Dims{values.batches(), rows, columns} : Dims{rows, columns};
}

/// An array with an element for each block, if it has a type.
std::optional<Array> for_blocks(const FactorSpec& spec, std::optional<DType> type, const Array& values, Device where) {
  if (!spec.scaling || !type) return std::nullopt;
  const auto count = [&](std::size_t axis, std::int64_t extent) {
    return extent == 0 ? 0 : (extent - 1 + spec.scaling->origin.at(axis)) / spec.scaling->block.at(axis) + 1;
  };
  const Dims shape = with_batches(values, !spec.scaling->shared, count(0, values.rows()), count(1, values.columns()));
  return Array(*type, shape, spec.scaling->storage, where);
}

std::optional<Array> tensor_scale_for(const Scaling& scaling, const Array& values, Device where) {
  const TensorScale kind = scaling.tensor_scale;
  if (kind == TensorScale::none) return std::nullopt;
  return Array(DType::f32,
               with_batches(values, true, kind == TensorScale::per_row ? values.rows() : 1,
                            kind == TensorScale::per_column ? values.columns() : 1),
               {}, where);
}

std::optional<Array> group_index_for(const Scaling& scaling, const Array& values, Device where) {
  if (!scaling.scattered) return std::nullopt;
  const std::int64_t depth = scaling.block[1] == 1 ? values.rows() : values.columns();
  return Array(DType::s32, scaling.shared || values.view().rank() == 2 ? Dims{depth} : Dims{values.batches(), depth},
               {}, where);
}

Scaling scaling_of(const FactorSpec& spec) { return spec.scaling.value_or(Scaling{}); }

}  // namespace

std::ostream& operator<<(std::ostream& out, const FactorSpec& spec) {
  out << name_of(spec.type) << " " << spec.storage << (spec.shared ? " shared" : "") << (spec.sparse ? " sparse" : "");
  if (!spec.scaling) return out;
  const Scaling& scaling = *spec.scaling;
  out << " in " << scaling.block[0] << "x" << scaling.block[1] << " blocks from (" << scaling.origin[0] << ", "
      << scaling.origin[1] << ") with " << name_of(scaling.type) << " scales " << scaling.storage
      << (scaling.shared ? " shared" : "");
  if (scaling.zeros) out << ", " << name_of(*scaling.zeros) << " zeros";
  constexpr std::array kinds{"", ", a scale per matrix", ", a scale per row", ", a scale per column"};
  return out << kinds.at(static_cast<std::size_t>(scaling.tensor_scale)) << (scaling.scattered ? ", scattered" : "")
             << (spec.prepacked ? ", prepacked" : "");
}

Factor::Factor(const FactorSpec& spec, std::int64_t batches, std::int64_t rows, std::int64_t columns, Device where)
    : Factor(spec, spec.shared || batches == 1 ? Dims{rows, columns} : Dims{batches, rows, columns}, where) {}

Factor::Factor(const FactorSpec& spec, const Dims& shape, Device where)
    : values(spec.type, shape, spec.storage, where),
      scales(for_blocks(spec, scaling_of(spec).type, values, where)),
      zeros(for_blocks(spec, scaling_of(spec).zeros, values, where)),
      tensor_scale(tensor_scale_for(scaling_of(spec), values, where)),
      group_index(group_index_for(scaling_of(spec), values, where)),
      on_device_(as_scaled(scaling_of(spec), &Array::view)),
      on_host_(as_scaled(scaling_of(spec), &Array::host_view)) {}

Scaled Factor::as_scaled(const Scaling& scaling, View (Array::*view)() const) const {
  const auto part = [&](const std::optional<Array>& array) {
    return array ? std::optional(((*array).*view)()) : std::nullopt;
  };
  return {(values.*view)(), part(scales).value_or((values.*view)()),
          scaling.block,    scaling.origin,
          part(zeros),      part(tensor_scale),
          part(group_index)};
}

HeldOperand Factor::as_weight() const {
  if (prepacked_) return prepacked_->transposed();
  return scales ? Operand(on_device_.transposed()) : Operand(on_device_.data.transposed());
}

void Factor::prepack(DType a_dtype) {
  prepacked_ = estoc::prepack(on_device_.transposed(), {.a_dtype = a_dtype}).transposed();
}

void Factor::sparsify() {
  const Scaled weight = scales ? on_device_.transposed() : Scaled{on_device_.data.transposed(), on_device_.data};
  prepacked_ = estoc::sparsify(scales ? Operand(weight) : Operand(weight.data)).transposed();
}

Index Factor::block_of(Index at) const {
  if (group_index) {
    std::int64_t& k = on_host_.block[1] == 1 ? at.row : at.column;
    k = static_cast<std::int64_t>(group_index->get({0, group_index->rows() == 1 ? 0 : at.batch, k}));
    return at;
  }
  return {at.batch, (at.row + on_host_.origin[0]) / on_host_.block[0],
          (at.column + on_host_.origin[1]) / on_host_.block[1]};
}

double Factor::value(Index at) const {
  if (!scales) return values.get(at);
  const Index block = block_of(at);
  const double number = (values.get(at) - (zeros ? zeros->get(block) : 0)) * scales->get(block);
  if (!tensor_scale) return number;
  return number * tensor_scale->get(
                      {at.batch, tensor_scale->rows() == 1 ? 0 : at.row, tensor_scale->columns() == 1 ? 0 : at.column});
}

}  // namespace estoc::test
