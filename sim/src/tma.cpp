#include <algorithm>
#include <cstring>
#include <utility>

#include <estoc/numeric/arithmetic.hpp>
#include <estoc/sim/arch.hpp>

#include "fault.hpp"
#include "mbarrier.hpp"
#include "runtime/memory.hpp"
#include "scheduler.hpp"
#include "tensor_map.hpp"
#include "watch/watch.hpp"

namespace estoc::sim::detail {

namespace {

/// The indices after the column, as in "row 7, batch 0, index 2 of axis 3".
std::string describe_row(const Coordinates& at) {
  std::string words = text("row ", at.index[1]);
  if (at.rank > 2) words += text(", batch ", at.index[2]);
  for (int axis = 3; axis < at.rank; ++axis) words += text(", index ", at.index[axis], " of axis ", axis);
  return words;
}

}  // namespace

/// A box of a tensor, and its place in shared memory.
struct Box {
  Tensor tensor;
  Coordinates at;
  std::uint32_t offset;

  [[nodiscard]] std::uint32_t chunks() const { return tensor.box_bytes() / chunk_bytes; }

  /// Where a chunk lies, counting chunks row by row.
  [[nodiscard]] std::uint32_t offset_of(std::uint32_t chunk) const {
    return swizzled(offset + chunk * chunk_bytes, tensor.swizzle);
  }

  /// Calls `copy(global, position in the packed box, bytes)` for the part of each row that is inside the tensor,
  /// whose rows are taken to end on a multiple of `granule` bytes. Only those parts need lie in global memory.
  template <class Copy>
  void for_each_row(const char* who, std::int64_t granule, Copy copy) const {
    const std::int64_t element_bytes = tensor.strides[0];
    const std::int64_t columns = round_up(tensor.extents[0] * element_bytes, granule) / element_bytes;
    const std::int64_t first = std::max(at.index[0], 0);
    const std::int64_t last = std::min(std::int64_t{at.index[0]} + tensor.box[0], columns);
    if (first >= last) return;
    const std::int64_t bytes = (last - first) * element_bytes;
    // An H100 faults on a base that is not mapped, even if no element of the box lies near it.
    AddressRange mapping = mapping_before(tensor.base);
    if (!mapping.holds(tensor.base, 1))
      fail(who, " reaches outside global memory: the tensor map's base is in no allocation");
    BoxRows rows(tensor, at);
    for (std::int64_t i = 0; i < tensor.box_rows(); ++i, rows.advance()) {
      Coordinates row = at;
      std::uintptr_t address = tensor.base + first * element_bytes;
      bool is_inside = true;
      for (int axis = 1; axis < at.rank; ++axis) {
        const std::int64_t index = rows.index(axis);
        is_inside = is_inside && index >= 0 && index < tensor.extents[axis];
        address += static_cast<std::uintptr_t>(index) * tensor.strides[axis];  // It wraps, as on the hardware.
        row.index[axis] = static_cast<int>(index);
      }
      if (!is_inside) continue;
      if (!mapping.holds(address, bytes)) mapping = mapping_before(address);
      if (!mapping.holds(address, bytes)) {
        fail(who, " reaches outside global memory: columns ", first, " to ", last - 1, " of ", describe_row(row),
             " are inside the tensor map, but in no allocation");
      }
      copy(reinterpret_cast<std::byte*>(address), i * tensor.row_bytes() + (first - at.index[0]) * element_bytes,
           bytes);
    }
  }
};

using Write = void (*)(std::byte* global, const std::byte* shared, std::int64_t bytes);

struct TmaStore {
  const char* who;
  Write write;
  Box box;
  std::vector<SharedMemory::Bytes> packed;
  bool is_written = false;
};

namespace {

constexpr std::uint32_t box_alignment = 128;

Box locate_box(const char* who, const Thread& self, const void* shared, const arch::TensorMap& map,
               const Coordinates& at) {
  const Tensor tensor = decode_tensor_map(who, map, at);
  return {tensor, at, self.block->shared.locate(who, shared, tensor.box_bytes(), box_alignment)};
}

/// A swizzle keeps each chunk within its row, so the box covers one run of shared memory.
void watch_box(const char* who, Thread& self, Access kind, const Box& box, const Block& owner,
               Mbarrier* landing = nullptr) {
  if (races_of(self) == nullptr) return;
  watch_shared(self, kind, owner, box.offset, box.tensor.box_bytes(), landing);
  box.for_each_row(who, 1, [&](const std::byte* global, std::int64_t /*position*/, std::int64_t bytes) {
    watch_global(self, kind == Access::tma_store, global, bytes);
  });
}

void start_load(const char* who, Thread& self, const Box& box, const arch::Barrier& landed, int rank) {
  Block& target = peer(who, *self.block, rank);
  Mbarrier& barrier = find_mbarrier(who, self, landed, target);
  barrier.boxes.emplace(box.tensor.box_rows(), box.tensor.row_bytes());
  watch_box(who, self, Access::tma_load, box, target, &barrier);
  target.shared.begin_write(who, box.offset, box.tensor.box_bytes());
  scheduler_of(self).post(self, [who, box, &target, &barrier] {
    std::vector<std::byte> packed(box.tensor.box_bytes());
    box.for_each_row(who, 1, [&](const std::byte* global, std::int64_t position, std::int64_t bytes) {
      std::memcpy(packed.data() + position, global, bytes);
    });
    for (std::uint32_t chunk = 0; chunk < box.chunks(); ++chunk) {
      target.shared.end_tma_write(box.offset_of(chunk), &packed[std::size_t{chunk} * chunk_bytes], box.tensor.swizzle);
    }
    land_bytes(barrier, static_cast<int>(packed.size()));
  });
}

void start_store(const char* who, Thread& self, const Box& box, Write write) {
  if (box.at.im2col) fail(who, " was given an Im2colCoord, which only loads take");
  if (std::ranges::min(box.at.index) < 0) {
    fail(who, " starts at column ", box.at.index[0], ", ", describe_row(box.at), ", but none may be negative");
  }
  watch_box(who, self, Access::tma_store, box, *self.block);
  const auto store = std::make_shared<TmaStore>(TmaStore{who, write, box});
  for (std::uint32_t chunk = 0; chunk < box.chunks(); ++chunk) {
    store->packed.push_back(self.block->shared.begin_read(who, box.offset_of(chunk), box.tensor.swizzle));
  }
  self.stores.add(store);
  self.latest_store = self.site();
}

void copy_bytes(std::byte* global, const std::byte* shared, std::int64_t bytes) { std::memcpy(global, shared, bytes); }

void add_floats(std::byte* global, const std::byte* shared, std::int64_t bytes) {
  for (std::int64_t offset = 0; offset < bytes; offset += sizeof(float)) {
    float addend = 0;
    std::memcpy(&addend, shared + offset, sizeof addend);
    *reinterpret_cast<float*>(global + offset) += addend;
  }
}

void finish_writing(TmaStore& store) {
  if (std::exchange(store.is_written, true)) return;
  store.box.for_each_row(store.who, chunk_bytes, [&](std::byte* global, std::int64_t position, std::int64_t bytes) {
    store.write(global, reinterpret_cast<const std::byte*>(store.packed.data()) + position, bytes);
  });
}

void finish_reading(Thread& self, const std::shared_ptr<TmaStore>& store) {
  for (std::uint32_t chunk = 0; chunk < store->box.chunks(); ++chunk) {
    self.block->shared.end_read(store->who, store->box.offset_of(chunk), store->packed[chunk]);
  }
  std::erase_if(self.read_stores, [](const auto& earlier) { return earlier->is_written; });
  self.read_stores.push_back(store);
  scheduler_of(self).post(self, [store] { finish_writing(*store); });
}

}  // namespace

void tma_prefetch(const arch::TensorMap& map, const Coordinates& at) {
  execute_on_hopper("tma_prefetch", [&](Thread&) { decode_tensor_map("tma_prefetch", map, at); });
}

void tma_load(void* shared, const arch::TensorMap& map, const Coordinates& at, arch::Barrier& landed) {
  const char* who = "tma_load";
  execute_on_hopper(who, [&](Thread& self) {
    start_load(who, self, locate_box(who, self, shared, map, at), landed, self.block->rank);
  });
}

void tma_load_multicast(void* shared, const arch::TensorMap& map, const Coordinates& at, arch::Barrier& landed,
                        std::uint16_t ranks) {
  const char* who = "tma_load_multicast";
  execute_on_hopper(who, [&](Thread& self) {
    if (ranks == 0) fail(who, " was given no ranks");
    const Box box = locate_box(who, self, shared, map, at);
    for_each_lane(ranks, [&](int rank) { start_load(who, self, box, landed, rank); });
  });
}

void tma_store(const arch::TensorMap& map, const Coordinates& at, const void* shared) {
  const char* who = "tma_store";
  execute_on_hopper(who,
                    [&](Thread& self) { start_store(who, self, locate_box(who, self, shared, map, at), copy_bytes); });
}

void tma_add(const arch::TensorMap& map, const Coordinates& at, const void* shared) {
  const char* who = "tma_add";
  execute_on_hopper(who, [&](Thread& self) {
    const Box box = locate_box(who, self, shared, map, at);
    if (!box.tensor.holds_floats) fail(who, ": the simulator adds only through a tensor map of FLOAT32");
    start_store(who, self, box, add_floats);
  });
}

void tma_store_wait_read(int pending) {
  execute_on_hopper("tma_store_wait_read", [&](Thread& self) {
    const std::size_t limit = self.stores.covered(pending);
    if (RaceDetector* races = races_of(self)) races->finish(self, Role::stores, limit);
    if (limit == self.stores.begin()) return;
    delay(self, "tma_store_wait_read");
    self.stores.finish_before(limit, [&](const auto& store) { finish_reading(self, store); });
  });
}

}  // namespace estoc::sim::detail

namespace estoc::arch {

using namespace sim::detail;

void prefetch_tensor_map(const TensorMap& /*map*/) {
  execute_on_hopper("prefetch_tensor_map", [](Thread&) {});
}

void tma_store_commit() {
  execute_on_hopper("tma_store_commit", [](Thread& self) { self.stores.commit(); });
}

void tma_store_wait_written() {
  execute_on_hopper("tma_store_wait_written", [](Thread& self) {
    sim::detail::tma_store_wait_read(0);
    for (const auto& store : std::exchange(self.read_stores, {})) finish_writing(*store);
  });
}

void fence_async_global() {
  execute_on_hopper("fence_async_global", [](Thread&) {});
}

void fence_async_shared() {
  execute_on_hopper("fence_async_shared", [](Thread& self) {
    self.block->shared.fence();
    if (RaceDetector* races = races_of(self)) races->fence_async(self);
  });
}

}  // namespace estoc::arch
