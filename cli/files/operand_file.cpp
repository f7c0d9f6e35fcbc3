#include "files/operand_file.hpp"

#include <algorithm>
#include <filesystem>

#include <estoc/quantize.hpp>

#include "bench_device/verifier.hpp"
#include "checkpoint/scale_shapes.hpp"
#include "files/checkpoint.hpp"
#include "files/npy.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

/// Where "PATH:TENSOR" divides. Either part may hold colons itself, so the path is the longest that exists.
std::size_t end_of_path(const std::string& source) {
  std::error_code unused;
  for (std::size_t end = source.size(); end > 0 && end != std::string::npos; end = source.rfind(':', end - 1)) {
    if (std::filesystem::exists(source.substr(0, end), unused)) return end;
  }
  return std::min(source.rfind(':'), source.size());
}

StoredTensor read_source(const std::string& source, const std::string& config, bool block_is_stated) {
  const std::size_t end = end_of_path(source);
  const std::string path = source.substr(0, end);
  const std::string name = source.substr(std::min(end + 1, source.size()));
  if (is_checkpoint(path)) return read_checkpoint(path, name, config, block_is_stated);
  StoredTensor stored{{read_npy(path)}};
  if (!name.empty()) fail("{} is a .npy file, whose one array has no name; leave out \":{}\"", path, name);
  return stored;
}

OwnedInput with_scales(const Tensor& values, const StoredTensor& stored, const std::optional<Block>& stated) {
  const Dims& shape = values.view().shape();
  const View& found = stored.scales->view();
  const std::optional<Block> known = stated ? stated : stored.block;
  const auto layout = detail::scale_layout(shape, {stored.scales_name, found.shape(), found.dtype()}, known);
  const Block block = known.value_or(detail::usual_weight_block);
  const Dims needed = detail::scale_grid(shape, block);
  if (!layout || (stated && layout->block != block && layout->shape != needed)) {
    fail("{} is {}, but a {} matrix in {}x{} blocks needs {}{}", stored.scales_name, to_string(found.shape()),
         to_string(shape), block[0], block[1], to_string(needed),
         stated ? "" : "; --block-a and --block-b can state another block");
  }
  return {values, stored.scales->as_f32().reshaped(layout->shape), layout->block};
}

}  // namespace

Input batch_at(const Input& input, const Dims& shape, std::int64_t number) {
  Input part{batch_at(input.data, shape, number)};
  if (input.scaled) part.scaled = Scaled{part.data, batch_at(input.scaled->scales, shape, number), input.scaled->block};
  return part;
}

OwnedInput read_operand(const std::string& source, const std::optional<Block>& stated, const std::string& config) {
  const StoredTensor stored = read_source(source, config, stated.has_value());
  if (stored.operand.is_narrow()) {
    if (stated) fail("a block is stated for {}, but its format gives its own", source);
    return stored.operand;
  }
  const Tensor& held = stored.operand.values;
  const Dims& shape = held.view().shape();
  if (shape.size() == 0) fail("{} has 0 axes, but it must be a vector, a matrix, or batches of matrices", source);
  if (stored.scales && shape.size() > 3) {
    fail("{} has {} axes, but with stored scales it may have only one batch axis", source, shape.size());
  }
  if (stated && !stored.scales) fail("a block is stated for {}, but it has no scales", source);
  const Tensor values = shape.size() == 1 ? held.reshaped({1, shape[0]}) : held;
  OwnedInput operand = stored.scales ? with_scales(values, stored, stated) : OwnedInput{values};
  operand.was_vector = shape.size() == 1;
  operand.checkpoint_files = stored.operand.checkpoint_files;
  return operand;
}

OwnedInput quantized(const OwnedInput& wide, DType type, const Block& block, Device device, int threads) {
  const View& view = wide.values.view();
  if (is_fp8(view.dtype()) || wide.scales) return wide.on(device);
  const Tensor source = (view.dtype() == DType::f64 ? wide.values.as_f32() : wide.values).on(device);
  // The kernels read per-row scales along M, so those are stored column-major.
  const Tensor::Order order =
      block[0] == 1 && view.rank() == 2 ? Tensor::Order::column_major : Tensor::Order::row_major;
  OwnedInput narrow{Tensor(type, view.shape(), device),
                    Tensor(DType::f32, detail::scale_grid(view.shape(), block), device, order), block, wide.was_vector};
  for (std::int64_t batch = 0; !view.empty() && batch < count_batches(view.shape()); ++batch) {
    quantize(batch_at(source.view(), view.shape(), batch), *batch_at(narrow.input(), view.shape(), batch).scaled,
             {.max_threads = threads});
  }
  synchronize(device);
  return narrow;
}

OwnedInput widened(const OwnedInput& input) {
  if (!input.is_narrow()) return input;
  const Scaled codes = *input.input().scaled;
  const Tensor values(DType::f32, codes.data.shape(), codes.data.device());
  DequantizeOptions options;
  for (const Candidate& candidate : dequantize_candidates(codes, values.view())) {
    if (is_reference(candidate.name)) options.kernel = candidate.name;
  }
  dequantize(codes, values.view(), options);
  synchronize(codes.data.device());
  return {values};
}

}  // namespace estoc::cli
