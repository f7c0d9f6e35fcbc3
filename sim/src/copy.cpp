// cp.async, ldmatrix and stmatrix.
#include <cstring>

#include <estoc/sim/arch.hpp>

#include "fault.hpp"
#include "mbarrier.hpp"
#include "warp.hpp"
#include "watch/watch.hpp"

namespace estoc::sim::detail {
namespace {

void land_copies_before(Thread& thread, std::size_t limit) {
  thread.copies.finish_before(limit, [&](const AsyncCopy& copy) {
    SharedMemory& shared = thread.block->shared;
    shared.note_ordinary_write("copy_async", copy.offset);
    std::memset(shared.at(copy.offset), 0, copy.bytes);
    if (copy.valid_bytes > 0) std::memcpy(shared.at(copy.offset), copy.global, copy.valid_bytes);
  });
}

struct MatrixOperands {
  std::byte* row;
  std::byte* registers;
};

/// Calls `move(in shared memory, in a register)` for each 16-bit element of the warp's four matrices.
template <class Move>
void move_matrices(Thread& self, Access kind, MatrixOperands own, bool transposed, Move move) {
  const char* const who = name_of(kind);
  meet(self, who, all_lanes, &own, [&](std::uint32_t lanes) {
    require_whole_warp(who, lanes);
    // Each row passes between the lane that points at it and four others, so the warp makes the access as one.
    order_lanes(self);
    for (Thread& thread : self.warp->lanes) {
      const auto offset = operands_of<MatrixOperands>(self, thread.lane).row - self.block->shared.at(0);
      watch_shared(thread, kind, *self.block, static_cast<std::uint32_t>(offset), chunk_bytes);
    }
    order_lanes(self);
    for (int lane = 0; lane < warp_size; ++lane) {
      for (std::ptrdiff_t element = 0; element < 8; ++element) {
        int row = lane / 4;
        int column = 2 * (lane % 4) + static_cast<int>(element % 2);
        if (transposed) std::swap(row, column);
        const int row_lane = 8 * static_cast<int>(element / 2) + row;
        move(operands_of<MatrixOperands>(self, row_lane).row + std::ptrdiff_t{2} * column,
             operands_of<MatrixOperands>(self, lane).registers + 2 * element);
      }
    }
  });
}

}  // namespace

void copy_async(void* shared, const void* global, int bytes, int valid_bytes) {
  execute([&](Thread& self) {
    const std::uint32_t offset = self.block->shared.locate("copy_async", shared, bytes, bytes);
    if (valid_bytes < 0 || valid_bytes > bytes) fail("copy_async: valid_bytes is ", valid_bytes, ", not 0 to ", bytes);
    if (valid_bytes > 0 && reinterpret_cast<std::uintptr_t>(global) % bytes != 0) {
      fail("copy_async was given global address ", global, ", which is not aligned to ", bytes, " bytes");
    }
    watch_shared(self, Access::copy_async, *self.block, offset, bytes);
    watch_global(self, false, global, valid_bytes);
    if (valid_bytes > 0) profile_global(self, false, global, bytes);
    self.block->shared.note_ordinary_write("copy_async", offset);
    std::memset(shared, poison, bytes);
    self.copies.add({global, offset, bytes, valid_bytes});
  });
}

void copy_async_wait(int pending) {
  execute([&](Thread& self) {
    if (RaceDetector* races = races_of(self)) races->finish(self, Role::copies, self.copies.covered(pending));
    land_copies_before(self, self.copies.covered(pending));
  });
}

void load_matrices(std::uint32_t* matrices, const void* row, bool transposed) {
  execute([&](Thread& self) {
    const char* who = "load_matrices";
    const SharedMemory& shared = self.block->shared;
    const MatrixOperands own{shared.at(shared.locate(who, row, chunk_bytes, chunk_bytes)),
                             reinterpret_cast<std::byte*>(matrices)};
    move_matrices(self, Access::load_matrices, own, transposed,
                  [](std::byte* memory, std::byte* held) { std::memcpy(held, memory, 2); });
  });
}

void store_matrices(void* row, const std::uint32_t* matrices, bool transposed) {
  const char* who = "store_matrices";
  execute_on_hopper(who, [&](Thread& self) {
    SharedMemory& shared = self.block->shared;
    const std::uint32_t offset = shared.locate(who, row, chunk_bytes, chunk_bytes);
    SharedMemory::Bytes registers;
    std::memcpy(registers.data(), matrices, registers.size());
    // A lane may get here before the wait that another lane makes for the whole warp.
    meet(self, who, all_lanes, nullptr, [](std::uint32_t) {});
    shared.note_ordinary_write(who, offset);
    move_matrices(self, Access::store_matrices, {shared.at(offset), registers.data()}, transposed,
                  [](std::byte* memory, std::byte* held) { std::memcpy(memory, held, 2); });
  });
}

}  // namespace estoc::sim::detail

namespace estoc::arch {

using namespace sim::detail;

void copy_async_commit() {
  execute([](Thread& self) { self.copies.commit(); });
}

void barrier_arrive_after_copies(Barrier& barrier) {
  execute([&](Thread& self) {
    Mbarrier& state = find_mbarrier("barrier_arrive_after_copies", self, barrier, *self.block);
    scheduler_of(self).post(self, [&self, &state, limit = self.copies.end()] {
      if (const RaceDetector* races = races_of(self)) races->finish(self, Role::copies, limit, state.rendezvous);
      land_copies_before(self, limit);
      arrive(state);
    });
  });
}

}  // namespace estoc::arch
