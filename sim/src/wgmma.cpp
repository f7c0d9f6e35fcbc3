// Each warp computes its own 16 rows of a wgmma, at the wait that covers it. Lanes meet only at that wait.
#include <algorithm>
#include <cstring>

#include <estoc/sim/arch.hpp>

#include "fault.hpp"
#include "sparse.hpp"
#include "tensor_core.hpp"
#include "warp.hpp"
#include "watch/watch.hpp"

namespace estoc::sim::detail {

/// An accumulator while the tensor core has it. The lanes' own registers hold poison meanwhile.
struct Accumulator {
  std::array<std::uint32_t*, warp_size> registers{};
  std::vector<Column> values;
  int products = 0;
};

struct WarpProduct {
  Wgmma instruction;
  std::shared_ptr<Accumulator> accumulator;
  std::uint32_t lanes = 0;
  // For an A in registers: where each lane has them, and the warp's rows as they were when it was issued.
  std::array<const std::uint32_t*, warp_size> a_registers{};
  std::uint32_t a_rows[warp_rows][registers_per_row]{};
  SparseMetadata metadata{};
  // The chunks in shared memory, of A and then of B, in the order of `PackedOperand`.
  std::vector<std::uint32_t> offsets;
  std::vector<SharedMemory::Bytes> chunks;

  [[nodiscard]] bool has_a_in_registers() const { return a_registers[0] != nullptr; }
};

namespace {

constexpr int chunks_per_row = depth_bytes / chunk_bytes;

struct Descriptor {
  explicit Descriptor(std::uint64_t bits)
      : start(field(bits, 0)), leading(field(bits, 16)), stride(field(bits, 32)), swizzle(widths[bits >> 62]) {
    if ((bits >> 49 & 7) != 0) fail("wgmma: the simulator does not model the base offset of descriptor ", Hex{bits});
  }

  [[nodiscard]] std::uint32_t address_of(std::uint32_t chunk, arch::Major major, std::uint32_t first_across) const {
    if (major == arch::Major::k) {
      const std::uint32_t row = chunk / chunks_per_row;
      const std::uint32_t across = first_across + chunk % chunks_per_row;
      if (swizzle == 0) return start + row / 8 * stride + row % 8 * chunk_bytes + across * leading;
      return swizzled(start + row / 8 * stride + row % 8 * swizzle + across * chunk_bytes, swizzle);
    }
    const std::uint32_t group = chunk / 16;
    const std::uint32_t k = chunk % 16;
    if (swizzle == 0) return start + group * stride + k / 8 * leading + k % 8 * chunk_bytes;
    const std::uint32_t across = group * chunk_bytes;
    return swizzled(start + across / swizzle * leading + across % swizzle + k / 8 * stride + k % 8 * swizzle, swizzle);
  }

  static std::uint32_t field(std::uint64_t bits, int position) { return (bits >> position & 0x3FFF) * chunk_bytes; }
  static constexpr std::uint32_t widths[] = {0, 128, 64, 32};

  std::uint32_t start;
  std::uint32_t leading;
  std::uint32_t stride;
  std::uint32_t swizzle;
};

/// One `step` of 32 bytes along K. Only the B of a sparse product has a second.
void begin_reading(Thread& self, WarpProduct& product, const WgmmaOperand& operand, int first_row, int rows,
                   int step = 0) {
  SharedMemory& shared = self.block->shared;
  const Descriptor descriptor(operand.descriptor);
  for (int chunk = first_row * chunks_per_row; chunk < (first_row + rows) * chunks_per_row; ++chunk) {
    const std::int64_t offset =
        std::int64_t{descriptor.address_of(chunk, operand.major, step * chunks_per_row)} - reserved_shared_bytes;
    if (offset < 0 || offset + chunk_bytes > shared.size()) {
      fail("wgmma reaches outside shared memory: descriptor ", Hex{operand.descriptor}, " leads to offset ", offset,
           ", but the block has ", shared.size(), " bytes");
    }
    product.offsets.push_back(static_cast<std::uint32_t>(offset));
    watch_shared(self, Access::wgmma, *self.block, product.offsets.back(), chunk_bytes);
    product.chunks.push_back(shared.begin_read("wgmma", product.offsets.back(), descriptor.swizzle));
  }
}

/// For the last lane to reach an instruction.
void start(Thread& self, WarpProduct& product) {
  const Wgmma& instruction = product.instruction;
  const int chunks = (warp_rows + instruction.columns) * chunks_per_row;
  product.offsets.reserve(chunks);
  product.chunks.reserve(chunks);
  if (!product.has_a_in_registers()) {
    begin_reading(self, product, instruction.a, self.warp->index % warps_per_warpgroup * warp_rows, warp_rows);
  }
  begin_reading(self, product, instruction.b, 0, instruction.columns);
  if (!instruction.sparse) return;
  if (Descriptor(instruction.b.descriptor).swizzle == depth_bytes) {
    fail("a sparse wgmma reads 64 bytes of each row of B, but its swizzle is 32 bytes wide");
  }
  begin_reading(self, product, instruction.b, 0, instruction.columns, 1);
}

/// For the first lane to reach an instruction.
void add_product(Thread& self, const Wgmma& instruction, const std::uint32_t* acc) {
  Warp& warp = *self.warp;
  if ((warp.index | (warps_per_warpgroup - 1)) >= std::ssize(self.block->warps)) {
    fail("wgmma needs a whole warpgroup, but the block has ", self.block->warps.size(), " warps");
  }
  std::shared_ptr<Accumulator> accumulator;
  for (std::size_t number = warp.products.begin(); number < warp.products.end(); ++number) {
    const WarpProduct& earlier = *warp.products[number];
    if (earlier.accumulator->registers[self.lane] != acc) continue;
    if (earlier.instruction.columns != instruction.columns)
      fail("wgmmas of two widths are in flight on one accumulator");
    accumulator = earlier.accumulator;
  }
  if (!accumulator)
    accumulator = std::make_shared<Accumulator>(Accumulator{.values = std::vector<Column>(instruction.columns)});
  ++accumulator->products;
  warp.products.add(std::make_shared<WarpProduct>(WarpProduct{instruction, accumulator}));
}

void take_registers(Accumulator& accumulator, int lane, std::uint32_t* acc) {
  if (accumulator.registers[lane] != nullptr) return;
  accumulator.registers[lane] = acc;
  const int count = static_cast<int>(accumulator.values.size()) / 2;
  for (int i = 0; i < count; ++i) held_by(accumulator.values.data(), lane, i) = acc[i];
  std::memset(acc, poison, count * sizeof *acc);
}

void return_registers(Accumulator& accumulator) {
  const int count = static_cast<int>(accumulator.values.size()) / 2;
  std::uint32_t untouched = ~0U;
  for (int lane = 0; lane < warp_size; ++lane) {
    std::uint32_t* acc = accumulator.registers[lane];
    for (int i = 0; i < count; ++i) untouched &= acc[i];
    for (int i = 0; i < count; ++i) acc[i] = held_by(accumulator.values.data(), lane, i);
  }
  if (untouched != ~0U) fail("an accumulator was written while its wgmma was in flight: wgmma_wait comes first");
}

void read_a_registers(WarpProduct& product, int lane, const std::uint32_t* a) {
  product.a_registers[lane] = a;
  for (int i = 0; i < 4; ++i) held_of_a(product.a_rows, lane, i) = a[i];
}

void require_unchanged_a(const WarpProduct& product) {
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < 4; ++i) {
      if (product.a_registers[lane][i] == held_of_a(product.a_rows, lane, i)) continue;
      fail("register ", i, " of A in lane ", lane,
           " was overwritten while its wgmma was in flight: wgmma_wait comes first");
    }
  }
}

void finish(SharedMemory& shared, const WarpProduct& product) {
  require_whole_warp("wgmma", product.lanes);
  for (std::size_t i = 0; i < product.chunks.size(); ++i)
    shared.end_read("wgmma", product.offsets[i], product.chunks[i]);
  const auto& [a, b, columns, accumulate, sparse] = product.instruction;
  Accumulator& accumulator = *product.accumulator;
  if (!accumulate) std::fill(accumulator.values.begin(), accumulator.values.end(), Column{});
  const void* a_rows = product.chunks.data();
  if (product.has_a_in_registers()) {
    require_unchanged_a(product);
    a_rows = product.a_rows;
  }
  // The B of a sparse product is two steps, one after the other, each of which meets one of the dense A's.
  const int steps = sparse ? 2 : 1;
  const DenseSteps dense = sparse ? expanded(a_rows, a.type, product.metadata) : DenseSteps{};
  for (int step = 0; step < steps; ++step) {
    const auto* b_rows = product.chunks.data() + product.chunks.size() - (steps - step) * columns * chunks_per_row;
    multiply_add({sparse ? dense.at(step).data() : a_rows, a.type, a.major}, {b_rows, b.type, b.major},
                 accumulator.values.data(), columns);
  }
  if (--accumulator.products == 0) return_registers(accumulator);
}

}  // namespace

void wgmma(const Wgmma& instruction, std::uint32_t* acc, const std::uint32_t* registers) {
  execute_on_hopper("wgmma", [&](Thread& self) {
    if (!self.has_wgmma_fence) fail("the first wgmma has no wgmma_fence before it");
    const auto is_touched = [&](const std::uint32_t* words, int count) {
      return self.touched.any(self.fiber.offset_in_stack(words), count);
    };
    const bool takes_a = registers != nullptr && !instruction.sparse;
    if (is_touched(acc, instruction.columns / 2) || (takes_a && is_touched(registers, 4))) {
      fail("wgmma takes registers that other code has touched since the last wgmma_fence: it needs another");
    }
    if (RaceDetector* races = races_of(self); races != nullptr && registers != nullptr)
      races->finish_loads(self);  // As in mma.
    Warp& warp = *self.warp;
    const std::size_t number = self.products_issued++;
    if (number == warp.products.end()) add_product(self, instruction, acc);
    WarpProduct& product = *warp.products[number];
    if (product.instruction != instruction) fail("the lanes of a warp give one wgmma different operands");
    take_registers(*product.accumulator, self.lane, acc);
    if (instruction.sparse) {
      product.metadata.at(self.lane) = *registers;
    } else if (registers != nullptr) {
      read_a_registers(product, self.lane, registers);
    }
    product.lanes |= self.bit();
    if (product.lanes == all_lanes) start(self, product);
  });
}

void wgmma_wait(int pending) {
  execute_on_hopper("wgmma_wait", [&](Thread& self) {
    meet(self, "wgmma_wait", all_lanes, nullptr, [&](std::uint32_t) {
      auto& products = self.warp->products;
      const std::size_t limit = products.covered(pending);
      if (RaceDetector* races = races_of(self)) races->finish(self, Role::products, limit);
      order_lanes(self);
      if (limit == products.begin()) return;
      delay(self, "wgmma_wait");
      products.finish_before(limit, [&](const auto& product) { finish(self.block->shared, *product); });
    });
  });
}

}  // namespace estoc::sim::detail

namespace estoc::arch {

using namespace sim::detail;

void wgmma_fence() {
  execute_on_hopper("wgmma_fence", [](Thread& self) {
    self.has_wgmma_fence = true;
    if (races_of(self) != nullptr) self.touched.fence(Fiber::stack_bytes);
  });
}

void wgmma_commit() {
  execute_on_hopper("wgmma_commit", [](Thread& self) {
    // The first lane here commits for the warp.
    if (++self.product_commits <= self.warp->product_commits) return;
    ++self.warp->product_commits;
    self.warp->products.commit();
  });
}

}  // namespace estoc::arch
