#include "files/operand_file.hpp"

#include <algorithm>
#include <vector>

#include <estoc/numeric/arithmetic.hpp>
#include <estoc/quantize.hpp>

#include "files/npy.hpp"
#include "files/safetensors.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

StoredTensor read_source(const std::string& source) {
  constexpr std::string_view extension = ".safetensors";
  const std::string lowered = lower_case(source);
  if (const std::size_t found = lowered.find(text("{}:", extension)); found != std::string::npos) {
    const std::size_t colon = found + extension.size();
    return read_safetensors(source.substr(0, colon), source.substr(colon + 1));
  }
  return lowered.ends_with(extension) ? read_safetensors(source, "") : StoredTensor{read_npy(source)};
}

Dims scales_shape(Dims shape, const Block& block) {
  const int rows = shape.size() - 2;
  shape[rows] = ceil_div(shape[rows], block[0]);
  shape[rows + 1] = ceil_div(shape[rows + 1], block[1]);
  return shape;
}

/// A checkpoint does not store its block shape beside the scales, so only the usual ones are inferred.
OwnedInput with_scales(const Tensor& values, const StoredTensor& stored, const std::optional<Block>& stated) {
  const Dims& shape = values.view().shape();
  const Tensor& scales = *stored.scales;
  const Dims& found = scales.view().shape();
  const std::int64_t rows = std::max<std::int64_t>(shape[shape.size() - 2], 1);
  const std::int64_t columns = std::max<std::int64_t>(shape[shape.size() - 1], 1);
  if (!stated && (found.size() == 0 || found == Dims{1})) return {values, scales.reshaped({1, 1}), {rows, columns}};
  if (!stated && found == Dims{rows}) return {values, scales.reshaped({rows, 1}), {1, columns}};

  const std::vector<Block> blocks =
      stated ? std::vector{*stated} : std::vector<Block>{{128, 128}, {1, 128}, {1, columns}};
  for (const Block& block : blocks) {
    if (found == scales_shape(shape, block)) return {values, scales, block};
  }
  fail("{} is {}, but a {} matrix in {}x{} blocks needs {}{}", stored.scales_name, to_string(found), to_string(shape),
       blocks[0][0], blocks[0][1], to_string(scales_shape(shape, blocks[0])),
       stated ? "" : "; --block-a and --block-b can state another block");
}

}  // namespace

Input OwnedInput::input() const {
  if (!scales) return {values.view()};
  return {values.view(), Scaled{values.view(), scales->view(), block}};
}

OwnedInput OwnedInput::transposed() const {
  return {values.transposed(),
          scales ? std::optional(scales->transposed()) : std::nullopt,
          {block[1], block[0]},
          was_vector};
}

OwnedInput OwnedInput::on(Device device) const {
  return {values.on(device), scales ? std::optional(scales->on(device)) : std::nullopt, block, was_vector};
}

std::string OwnedInput::description() const {
  const View& view = values.view();
  const std::string plain = text("{} {}", to_string(view.shape()), name_of(view.dtype()));
  if (scales) return text("{} in {}x{} blocks", plain, block[0], block[1]);
  return is_fp8(view.dtype()) ? plain + " with no scales" : plain;
}

OwnedInput read_operand(const std::string& source, const std::optional<Block>& stated) {
  const StoredTensor stored = read_source(source);
  const Dims& shape = stored.values.view().shape();
  if (shape.size() < 1 || shape.size() > 3) {
    fail("{} has {} axes, but it must be a vector, a matrix, or a batch of matrices", source, shape.size());
  }
  if (stated && !stored.scales) fail("a block is stated for {}, but it has no scales", source);
  const Tensor values = shape.size() == 1 ? stored.values.reshaped({1, shape[0]}) : stored.values;
  OwnedInput operand = stored.scales ? with_scales(values, stored, stated) : OwnedInput{values};
  operand.was_vector = shape.size() == 1;
  return operand;
}

OwnedInput quantized(const OwnedInput& wide, DType type, const Block& block, Device device, int threads) {
  const View& view = wide.values.view();
  if (is_fp8(view.dtype())) return wide.on(device);
  const Tensor source = (view.dtype() == DType::f64 ? wide.values.as_f32() : wide.values).on(device);
  // The kernels read per-row scales along M, so those are stored column-major.
  const Tensor::Order order =
      block[0] == 1 && view.rank() == 2 ? Tensor::Order::column_major : Tensor::Order::row_major;
  OwnedInput narrow{Tensor(type, view.shape(), device),
                    Tensor(DType::f32, scales_shape(view.shape(), block), device, order), block, wide.was_vector};
  quantize(source.view(), *narrow.input().scaled, {.max_threads = threads});
  synchronize(device);
  return narrow;
}

}  // namespace estoc::cli
