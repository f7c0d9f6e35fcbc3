// The functions of <estoc/arch/arch.hpp> on the simulator. Their contracts are in the headers that these replace.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include <estoc/arch/types.hpp>
#include <estoc/config.hpp>
#include <estoc/numeric/floats.hpp>
#include <estoc/sim/instructions.hpp>

namespace estoc::sim::detail {

template <class T>
constexpr Operand operand_type() {
  if constexpr (std::is_same_v<T, f16>) {
    return Operand::f16;
  } else if constexpr (std::is_same_v<T, bf16>) {
    return Operand::bf16;
  } else if constexpr (std::is_same_v<T, e4m3>) {
    return Operand::e4m3;
  } else if constexpr (std::is_same_v<T, e5m2>) {
    return Operand::e5m2;
  } else if constexpr (std::is_same_v<T, tf32>) {
    return Operand::tf32;
  } else if constexpr (std::is_same_v<T, std::int8_t>) {
    return Operand::s8;
  } else {
    static_assert(std::is_same_v<T, std::uint8_t>, "the tensor core takes f16, bf16, tf32, FP8 or 8-bit integers");
    return Operand::u8;
  }
}

/// The registers of the accumulator, if the tensor core has this combination of types.
template <class A, class B, class Value>
std::uint32_t* accumulator_registers(Value* acc) {
  static_assert(std::is_same_v<A, B> || (sizeof(A) + sizeof(B) == 2 && std::is_integral_v<A> == std::is_integral_v<B>),
                "the tensor core can mix only FP8 types, or 8-bit integers");
  static_assert(std::is_same_v<Value, std::conditional_t<std::is_integral_v<A>, std::int32_t, float>>,
                "the accumulator is std::int32_t for integers, and otherwise float");
  return reinterpret_cast<std::uint32_t*>(acc);
}

template <class A, class B, arch::Major MajorA, arch::Major MajorB, int Registers, class Value>
void wgmma(Value (&acc)[Registers], std::uint64_t a, const std::uint32_t* a_registers, std::uint64_t b, bool accumulate,
           const std::uint32_t* metadata = nullptr) {
  static_assert(Registers % 4 == 0 && Registers <= 128, "wgmma's N must be a multiple of 8, from 8 to 256");
  static_assert(!std::is_integral_v<A> || Registers <= 12 || Registers % 8 == 0,
                "for integers, wgmma's N must be 8, 24 or a multiple of 16");
  static_assert(sizeof(A) == 2 || (MajorA == arch::Major::k && MajorB == arch::Major::k),
                "only 16-bit operands can be other than K-major");
  wgmma(
      {{a, operand_type<A>(), MajorA}, {b, operand_type<B>(), MajorB}, 2 * Registers, accumulate, metadata != nullptr},
      accumulator_registers<A, B>(acc), metadata != nullptr ? metadata : a_registers);
}

template <class Origin>
Coordinates coordinates_of(Origin at) {
  const auto coord = arch::detail::coord_of(at);
  Coordinates all{coord.rank};
  for (int axis = 0; axis < coord.rank; ++axis) all.index[axis] = coord.index[axis];
  return all;
}

template <int Rank>
Coordinates coordinates_of(arch::Im2colCoord<Rank> at) {
  Coordinates all = coordinates_of(at.start);
  all.im2col = true;
  for (int axis = 0; axis < Rank - 2; ++axis) all.offsets[axis + 1] = at.offsets[axis];
  return all;
}

template <int Registers>
void set_registers() {
  static_assert(Registers % 8 == 0 && Registers >= 24 && Registers <= 256,
                "setmaxnreg takes a multiple of 8, from 24 to 256");
  set_registers(Registers);
}

}  // namespace estoc::sim::detail

namespace estoc::arch {

// thread.hpp

template <class Storage>
Storage& shared_memory() {
  return *static_cast<Storage*>(sim::detail::shared_memory(sizeof(Storage)));
}

std::uint32_t shared_address(const void* pointer);

template <class T>
T& held_in_register(T& shared) {
  __syncwarp();
  return shared;
}

bool elect_one();
void named_barrier_sync(int barrier, int threads);
void named_barrier_arrive(int barrier, int threads);

template <int Registers>
void shrink_registers() {
  sim::detail::set_registers<Registers>();
}

template <int Registers>
void grow_registers() {
  sim::detail::set_registers<Registers>();
}

// A simulated kernel has ended before the next one starts, so only the race detector minds the wait.
void wait_for_previous_kernel();
inline void allow_next_kernel() {}

bool depends_on_loads(bool computed);
void allow_stale_reads(bool allowed);
std::uint32_t load_acquire(const std::uint32_t* global);

// mbarrier.hpp

void barrier_init(Barrier& barrier, int arrivals);
void fence_barrier_init();
void barrier_arrive(Barrier& barrier);
void barrier_arrive_expecting(Barrier& barrier, int bytes);
void barrier_wait(Barrier& barrier, std::uint32_t parity);

// cluster.hpp

int cluster_rank();
void cluster_arrive();
void cluster_arrive_relaxed();
void cluster_wait();
void barrier_arrive_on_peer(Barrier& barrier, int rank);
float4 load_from_peer(const float4& source, int rank);
void store_to_peer(float4& destination, int rank, float4 value, Barrier& landed);

// copy.hpp

inline void prefetch_to_l2(const void* /*global*/) {}
inline void prefetch_to_l2(const void* /*global*/, int /*bytes*/) {}

template <int Bytes>
void copy_async(void* shared, const void* global, int valid_bytes = Bytes) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16, "cp.async moves 4, 8 or 16 bytes");
  sim::detail::copy_async(shared, global, Bytes, valid_bytes);
}

void copy_async_commit();

template <int Pending>
void copy_async_wait() {
  sim::detail::copy_async_wait(Pending);
}

void barrier_arrive_after_copies(Barrier& barrier);

template <bool Transposed = false>
void load_matrices(std::uint32_t (&matrices)[4], const void* row) {
  sim::detail::load_matrices(matrices, row, Transposed);
}

template <bool Transposed = false>
void store_matrices(void* row, const std::uint32_t (&matrices)[4]) {
  sim::detail::store_matrices(row, matrices, Transposed);
}

// tma.hpp

void prefetch_tensor_map(const TensorMap& map);

template <class Origin = BoxOrigin>
void tma_prefetch(const TensorMap& map, Origin at) {
  sim::detail::tma_prefetch(map, sim::detail::coordinates_of(at));
}

template <class Origin = BoxOrigin>
void tma_load(void* shared, const TensorMap& map, Origin at, Barrier& landed,
              Eviction /*eviction*/ = Eviction::normal) {
  sim::detail::tma_load(shared, map, sim::detail::coordinates_of(at), landed);
}

template <class Origin = BoxOrigin>
void tma_load_multicast(void* shared, const TensorMap& map, Origin at, Barrier& landed, std::uint16_t ranks,
                        Eviction /*eviction*/ = Eviction::normal) {
  sim::detail::tma_load_multicast(shared, map, sim::detail::coordinates_of(at), landed, ranks);
}

template <class Origin = BoxOrigin>
void tma_store(const TensorMap& map, Origin at, const void* shared, Eviction /*eviction*/ = Eviction::normal) {
  sim::detail::tma_store(map, sim::detail::coordinates_of(at), shared);
}

template <class Origin = BoxOrigin>
void tma_add(const TensorMap& map, Origin at, const void* shared) {
  sim::detail::tma_add(map, sim::detail::coordinates_of(at), shared);
}

void tma_store_commit();

template <int Pending>
void tma_store_wait_read() {
  sim::detail::tma_store_wait_read(Pending);
}

void tma_store_wait_written();
void fence_async_global();
void fence_async_shared();

// mma.hpp

template <class A, class B, class Value>
void mma(Value (&acc)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  using sim::detail::operand_type;
  sim::detail::mma(operand_type<A>(), operand_type<B>(), sim::detail::accumulator_registers<A, B>(acc), a, b);
}

template <class T>
void mma_m16n8k16(float (&acc)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  static_assert(std::is_same_v<T, f16> || std::is_same_v<T, bf16>, "mma.sync m16n8k16 takes f16 or bf16");
  mma<T, T>(acc, a, b);
}

inline void mma_f64(double (&acc)[4], const double (&a)[4], const double (&b)[2]) { sim::detail::mma_f64(acc, a, b); }

// wgmma.hpp

void wgmma_fence();
void wgmma_commit();

template <int Pending>
void wgmma_wait() {
  sim::detail::wgmma_wait(Pending);
}

inline void pin(float& /*value*/) {}
inline void pin(std::int32_t& /*value*/) {}
inline void pin(double& /*value*/) {}

template <class A, class B, Major MajorA = Major::k, Major MajorB = Major::k, int Registers, class Value>
void wgmma(Value (&acc)[Registers], std::uint64_t a, std::uint64_t b, bool accumulate) {
  sim::detail::wgmma<A, B, MajorA, MajorB>(acc, a, nullptr, b, accumulate);
}

// wgmma_registers.hpp

inline void pin(std::uint32_t& /*value*/) {}

template <class A, class B, Major MajorA = Major::k, Major MajorB = Major::k, int Registers, class Value>
void wgmma(Value (&acc)[Registers], const std::uint32_t (&a)[4], std::uint64_t b, bool accumulate) {
  static_assert(MajorA == Major::k, "an A in registers is K-major");
  sim::detail::wgmma<A, B, MajorA, MajorB>(acc, 0, a, b, accumulate);
}

// wgmma_sparse.hpp

template <class A, class B, int Registers, class Value>
void wgmma_sparse(Value (&acc)[Registers], std::uint64_t a, std::uint64_t b, std::uint32_t metadata, bool accumulate) {
  static_assert(sizeof(A) <= 2, "a 2:4-sparse wgmma takes 8-bit or 16-bit types");
  sim::detail::wgmma<A, B, Major::k, Major::k>(acc, a, nullptr, b, accumulate, &metadata);
}

}  // namespace estoc::arch
