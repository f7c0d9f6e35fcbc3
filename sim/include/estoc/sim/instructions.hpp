// The compiled instructions behind the templates and intrinsics that kernels call.
#pragma once

#include <cstddef>
#include <cstdint>

#include <estoc/arch/types.hpp>

namespace estoc::sim::detail {

enum class Operand : std::uint8_t { f16, bf16, tf32, e4m3, e5m2, s8, u8 };

struct WgmmaOperand {
  std::uint64_t descriptor;
  Operand type;
  arch::Major major;

  bool operator==(const WgmmaOperand&) const = default;
};

struct Wgmma {
  WgmmaOperand a;
  WgmmaOperand b;
  int columns;
  bool accumulate;
  bool sparse;

  bool operator==(const Wgmma&) const = default;
};

inline constexpr int max_tensor_rank = 5;

/// An `arch::Coord` or an `arch::Im2colCoord` of any rank. The indices past its rank are 0.
struct Coordinates {
  int rank;
  int index[max_tensor_rank] = {};
  bool im2col = false;
  int offsets[max_tensor_rank] = {};  // Those of the spatial axes, at the places of their indices.
};

int lane();
void sync_warp(std::uint32_t mask);
std::uint64_t shuffle(std::uint32_t mask, std::uint64_t value, int source);
std::uint32_t vote(std::uint32_t mask, bool predicate);
std::uint32_t reduce(std::uint32_t mask, std::uint32_t value, std::uint32_t (*combine)(std::uint32_t, std::uint32_t));
/// Returns how many threads passed true.
int sync_block(bool predicate);
/// Follows a read that changed nothing. A thread that repeats one is spinning, and lets the others run.
void poll(const void* address);
void note_progress();
void watch_atomic(const void* address, std::size_t bytes);
void pause();
[[noreturn]] void trap();

void* shared_memory(std::size_t bytes);
void set_registers(int registers);
void copy_async(void* shared, const void* global, int bytes, int valid_bytes);
void copy_async_wait(int pending);
void load_matrices(std::uint32_t* matrices, const void* row, bool transposed);
void store_matrices(void* row, const std::uint32_t* matrices, bool transposed);
void tma_prefetch(const arch::TensorMap& map, const Coordinates& at);
void tma_load(void* shared, const arch::TensorMap& map, const Coordinates& at, arch::Barrier& landed);
void tma_load_multicast(void* shared, const arch::TensorMap& map, const Coordinates& at, arch::Barrier& landed,
                        std::uint16_t ranks);
void tma_store(const arch::TensorMap& map, const Coordinates& at, const void* shared);
void tma_add(const arch::TensorMap& map, const Coordinates& at, const void* shared);
void tma_store_wait_read(int pending);
/// An accumulator holds the bits of floats or, for integer operands, of integers.
void mma(Operand a_type, Operand b_type, std::uint32_t* acc, const std::uint32_t* a, const std::uint32_t* b);
void mma_f64(double* acc, const double* a, const double* b);
/// `a_registers` is this lane's four registers of A, or null if A is in shared memory.
/// `registers` are the lane's A, or its metadata if the instruction is sparse, or else null.
void wgmma(const Wgmma& instruction, std::uint32_t* acc, const std::uint32_t* registers);
void wgmma_wait(int pending);

}  // namespace estoc::sim::detail
