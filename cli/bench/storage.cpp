#include "bench/storage.hpp"

#include <algorithm>
#include <array>

#include <estoc/numeric/arithmetic.hpp>
#include <estoc/quantize.hpp>

#include "text.hpp"

namespace estoc::cli {
namespace {

constexpr std::size_t guard_bytes = 1024;

/// Matrices whose rows, or columns, start at multiples of `alignment` elements.
struct Lines {
  Storage storage;
  std::int64_t alignment = 1;

  [[nodiscard]] std::int64_t pitch() const {
    return round_up(storage.column_major ? storage.rows() : storage.columns(), alignment);
  }
  [[nodiscard]] std::int64_t batch_stride() const {
    return pitch() * (storage.column_major ? storage.columns() : storage.rows());
  }
  [[nodiscard]] std::size_t bytes() const {
    return static_cast<std::size_t>(storage.batches() * batch_stride() * size_in_bits(storage.type) / 8);
  }
  [[nodiscard]] View at(std::byte* start, Device device) const {
    Dims strides;
    if (storage.shape.size() == 3) strides.push_back(batch_stride());
    strides.push_back(storage.column_major ? 1 : pitch());
    strides.push_back(storage.column_major ? pitch() : 1);
    return {start, storage.type, storage.shape, strides, device};
  }
};

Block block_of(const Storage& storage, const Scaling& scaling) {
  return {scaling.block[0] == whole ? storage.rows() : scaling.block[0],
          scaling.block[1] == whole ? storage.columns() : scaling.block[1]};
}

/// One element of this type for each block.
Lines per_block(const Storage& storage, const Scaling& scaling, DType type) {
  const Block block = block_of(storage, scaling);
  Dims shape = storage.shape;
  shape[shape.size() - 2] = ceil_div(storage.rows() + scaling.origin[0], block[0]);
  shape[shape.size() - 1] = ceil_div(storage.columns() + scaling.origin[1], block[1]);
  return {{shape, type, block[0] == 1}, 16 / size_of(type)};
}

/// The values, and then whichever of the scales, the zero points and the tensor scales there are.
std::vector<Lines> parts_of(const Storage& storage) {
  std::vector<Lines> parts{{storage}};
  if (!storage.scaling) return parts;
  const Scaling& scaling = *storage.scaling;
  parts.push_back(per_block(storage, scaling, scaling.type));
  if (scaling.zeros) parts.push_back(per_block(storage, scaling, DType::u8));
  if (scaling.tensor_scale) parts.push_back(per_block(storage, {per_tensor}, DType::f32));
  return parts;
}

constexpr std::size_t part_alignment = 256;

void fill(BenchDevice& device, const Storage& storage, const Input& input, std::uint64_t seed) {
  const std::int64_t count = storage.rows() * storage.columns();
  if (!input.scaled) return device.fill_normal(input.data.data(), storage.type, storage.batches() * count, seed, 1);
  // One matrix at a time, since a layer's experts in f32 would fill a GPU.
  const View wide(device.take_array<float>(count), DType::f32, input.matrix(0).data.shape(), device.id());
  for (std::int64_t batch = 0; batch < storage.batches(); ++batch) {
    constexpr std::uint64_t seeds_in_use = 8;
    device.fill_normal(wide.data(), wide.dtype(), count, seed + seeds_in_use * static_cast<std::uint64_t>(batch), 1);
    if (const std::optional<Scaled> out = input.matrix(batch).scaled) {
      quantize(wide, *out, {.pow2 = out->scales.dtype() == DType::e8m0, .stream = device.stream()});
    }
  }
}

}  // namespace

std::size_t Storage::bytes() const {
  std::size_t end = 0;
  for (const Lines& part : parts_of(*this)) end = round_up(end, part_alignment) + part.bytes();
  return end;
}

Input Storage::at(std::byte* start, Device device) const {
  std::vector<View> views;
  for (const Lines& part : parts_of(*this)) {
    views.push_back(part.at(start, device));
    start += round_up(part.bytes(), part_alignment);
  }
  if (!scaling) return {views[0]};
  Scaled scaled{views[0], views[1], block_of(*this, *scaling), scaling->origin};
  if (scaling->zeros) scaled.zeros = views[2];
  if (scaling->tensor_scale) scaled.tensor_scale = views.back();
  return {views[0], scaled};
}

int copies_beyond_caches(double bytes_per_call) {
  constexpr double far_beyond_caches = 200e6;
  return static_cast<int>(std::clamp(std::ceil(far_beyond_caches / bytes_per_call), 2.0, 64.0));
}

int copies_for(const BenchDevice& device, double bytes_per_call) {
  return device.on_gpu() ? copies_beyond_caches(bytes_per_call) : 1;
}

std::vector<Input> equal_inputs(BenchDevice& device, const Storage& storage, const Input& first, int copies) {
  std::vector<Input> inputs{first};
  while (std::ssize(inputs) < copies) {
    inputs.push_back(storage.at(device.take(storage.bytes()), device.id()));
    device.copy(inputs.back().data.data(), inputs.front().data.data(), storage.bytes());
  }
  return inputs;
}

std::vector<Input> random_inputs(BenchDevice& device, const Storage& storage, std::uint64_t seed, int copies) {
  const Input first = storage.at(device.take(storage.bytes()), device.id());
  fill(device, storage, first, seed);
  return equal_inputs(device, storage, first, copies);
}

GuardedOutput::GuardedOutput(BenchDevice& device, const Storage& storage)
    : device_(&device),
      bytes_(storage.bytes()),
      matrix_(storage.at(device.take(bytes_ + 2 * guard_bytes) + guard_bytes, device.id())) {}

void GuardedOutput::judge(Provider& provider, const Check& check) const {
  std::byte* const start = static_cast<std::byte*>(view().data());
  provider.poison = [*this, start] { device_->poison(start - guard_bytes, bytes_ + 2 * guard_bytes); };
  provider.check = [*this, start, check] {
    Verdict verdict = check(matrix_);
    for (const std::byte* guard : {start - guard_bytes, start + bytes_}) {
      std::array<unsigned char, guard_bytes> band{};
      device_->copy_to_host(band.data(), guard, guard_bytes);
      if (std::any_of(band.begin(), band.end(), [](unsigned char byte) { return byte != 0xff; })) {
        append(verdict.failure, guard < start ? "it wrote before the output" : "it wrote past the output", "; ");
      }
    }
    return verdict;
  };
}

std::vector<GuardedOutput> guarded_outputs(BenchDevice& device, const Storage& storage, int copies) {
  std::vector<GuardedOutput> outputs;
  while (std::ssize(outputs) < copies) outputs.emplace_back(device, storage);
  return outputs;
}

}  // namespace estoc::cli
