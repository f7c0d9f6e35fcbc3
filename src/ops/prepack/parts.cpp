#include "ops/prepack/parts.hpp"

#include <estoc/numeric/arithmetic.hpp>

#include "core/message.hpp"

namespace estoc::detail {

View PartArena::take(DType type, std::int64_t rows, std::int64_t columns, bool for_tma) {
  const int bits = size_in_bits(type);
  const std::int64_t pitch = round_up(max(columns, 1), for_tma ? 8 * part_alignment / bits : ceil_div(8, bits));
  const bool batched = weight_.rank() == 3;
  const std::int64_t batches = batched ? weight_.shape()[0] : 1;
  std::byte* const start = memory_ + used_;
  used_ += static_cast<std::size_t>(round_up(batches * rows * pitch * bits / 8, part_alignment));
  if (!batched) return {start, type, {rows, columns}, {pitch, 1}, weight_.device()};
  return {start, type, {batches, rows, columns}, {rows * pitch, pitch, 1}, weight_.device()};
}

PartMemory::PartMemory(const Argument& weight, const Scaled* scaled, std::optional<std::span<std::byte>> given,
                       std::size_t bytes)
    : owned(given ? nullptr : std::make_shared<const Buffer>(weight.view.device(), bytes)),
      start(given ? given->data() : static_cast<std::byte*>(owned->data())) {
  if (!given) return;
  const View view(start, DType::u8, {std::ssize(*given)}, weight.view.device());
  const Argument memory{weight.call, "memory", view};
  require_reachable(memory, memory);
  if (given->size() < bytes) fail(memory.subject(), " has ", given->size(), " bytes, but the weight needs ", bytes);
  if (reinterpret_cast<std::uintptr_t>(start) % part_alignment != 0) {
    fail(memory.subject(), " starts at ", view.data(), ", but it must be aligned to ", part_alignment, " bytes");
  }
  weight.for_each_part(scaled, [&](const Argument& part) { require_apart(memory, part); });
}

}  // namespace estoc::detail
