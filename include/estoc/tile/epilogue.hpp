// From a warp's sums to D: alpha, C, bias, the activation, rounding and the store.
#pragma once

#include <estoc/detail/matrix.hpp>
#include <estoc/numeric/activate.hpp>
#include <estoc/tile/staged_store.hpp>

namespace estoc::detail {

using Chunk = Accumulator<PackedChunk::columns>;

/// The matrices are `rows` by `columns`, in f32, f16 or bf16.
struct Epilogue {
  int rows = 0;
  int columns = 0;
  bool plain = false;   // There is nothing to do but round.
  bool staged = false;  // D is 16-bit, and TMA can write it.
  bool paired = false;  // D is f32, and neighbours in a row can be stored together.
  Activation activation = Activation::none;
  float alpha = 1;
  float beta = 0;
  Matrix d;
  Matrix c;
  Matrix bias;

  ESTOC_DEVICE void fuse(Chunk& chunk, arch::BoxOrigin corner) const {
    ESTOC_UNROLL
    for (float& value : chunk.values) value *= alpha;
    if (c.present()) add(chunk, corner, c, beta);
    if (bias.present()) add(chunk, corner, bias, 1);
    // A constant in each branch, so that the choice is made once per chunk.
    if (activation == Activation::relu) apply(chunk, Activation::relu);
    if (activation == Activation::gelu) apply(chunk, Activation::gelu);
    if (activation == Activation::gelu_tanh) apply(chunk, Activation::gelu_tanh);
    if (activation == Activation::silu) apply(chunk, Activation::silu);
  }

  [[nodiscard]] ESTOC_DEVICE PackedChunk pack(const Chunk& chunk) const {
    return d.type == DType::f16 ? pack_chunk<f16>(chunk) : pack_chunk<bf16>(chunk);
  }

  /// Stores straight from registers, to a D of any strides.
  ESTOC_DEVICE void scatter(Chunk& chunk, arch::BoxOrigin corner) const {
    if (paired) {
      for_each_inside<float, 2>(chunk, corner, d, [](float& element, const float* pair) {
        reinterpret_cast<float2&>(element) = {pair[0], pair[1]};
      });
      return;
    }
    for_each_element(chunk, corner, d,
                     []<class T>(T& element, const float* value) { element = static_cast<T>(*value); });
  }

 private:
  ESTOC_DEVICE static void apply(Chunk& chunk, Activation function) {
    ESTOC_UNROLL
    for (float& value : chunk.values) value = activate(function, value);
  }

  ESTOC_DEVICE void add(Chunk& chunk, arch::BoxOrigin corner, const Matrix& addend, float factor) const {
    for_each_element(chunk, corner, addend, [factor](const auto& element, float* value) {
      *value = fmaf(factor, static_cast<float>(element), *value);
    });
  }

  template <class Visit>
  ESTOC_DEVICE void for_each_element(Chunk& chunk, arch::BoxOrigin corner, const Matrix& matrix, Visit visit) const {
    if (matrix.type == DType::f32) for_each_inside<float>(chunk, corner, matrix, visit);
    if (matrix.type == DType::f16) for_each_inside<f16>(chunk, corner, matrix, visit);
    if (matrix.type == DType::bf16) for_each_inside<bf16>(chunk, corner, matrix, visit);
  }

  /// Calls `visit(element of the matrix, pointer to its sum)` for every `Step`-th of this thread's sums inside D.
  template <class T, int Step = 1, class Visit>
  ESTOC_DEVICE void for_each_inside(Chunk& chunk, arch::BoxOrigin corner, const Matrix& matrix, Visit visit) const {
    const int top = corner.row + Chunk::row(lane_index(), 0);
    const int left = corner.column + Chunk::column(lane_index(), 0);
    T* const first = static_cast<T*>(matrix.data) + matrix.offset(corner.batch, top, left);
    ESTOC_UNROLL
    for (int i = 0; i < Chunk::count; i += Step) {
      if (top + Chunk::row(0, i) < rows && left + Chunk::column(0, i) < columns) {
        visit(first[matrix.offset(0, Chunk::row(0, i), Chunk::column(0, i))], chunk.values + i);
      }
    }
  }
};

/// Chunk `index` of all the passes, counted from the first. Registers cannot be indexed at run time, so this branches
/// to the chunk, which lets a loop over chunks stay rolled and the fused epilogue be compiled once.
template <int First, int Count, class Sum, int Passes>
ESTOC_DEVICE Chunk pick_chunk(const Sum (&sums)[Passes], int index) {
  if constexpr (Count == 1) {
    constexpr int per_pass = Sum::columns / Chunk::columns;
    Chunk chunk = sums[First / per_pass].template chunk<Chunk::columns>(First % per_pass);
    ESTOC_UNROLL
    for (float& value : chunk.values) arch::pin(value);  // Or the branches would become a select for every sum.
    return chunk;
  } else {
    constexpr int half = Count / 2;
    return index < First + half ? pick_chunk<First, half>(sums, index)
                                : pick_chunk<First + half, Count - half>(sums, index);
  }
}

/// One warp's way from its sums to D. `corner` is the first element of its first pass.
template <class Store>
class WarpOutput {
 public:
  ESTOC_DEVICE WarpOutput(const Epilogue& epilogue, const arch::TensorMap& map, Store& staging)
      : epilogue_(epilogue), map_(map), staging_(staging) {}

  [[nodiscard]] ESTOC_DEVICE bool plain() const { return epilogue_.plain && epilogue_.staged; }

  /// One pass of a `plain` output, with few enough registers to run under a product.
  template <class Sum, int Passes>
  ESTOC_DEVICE void store_plain(const Sum (&sums)[Passes], int pass, arch::BoxOrigin corner) {
    corner.column += pass * Sum::columns;
    if (epilogue_.d.type == DType::f16) {
      staging_.template store<f16>(map_, corner, sums[pass]);
    } else {
      staging_.template store<bf16>(map_, corner, sums[pass]);
    }
  }

  /// All the passes of any output.
  template <class Sum, int Passes>
  ESTOC_DEVICE void store(const Sum (&sums)[Passes], arch::BoxOrigin corner) {
    constexpr int chunks = Passes * Sum::columns / Chunk::columns;
    ESTOC_NO_UNROLL
    for (int index = 0; index < chunks; ++index, corner.column += Chunk::columns) {
      Chunk chunk = pick_chunk<0, chunks>(sums, index);
      if (!epilogue_.plain) epilogue_.fuse(chunk, corner);
      if (epilogue_.staged) {
        staging_.store_chunk(map_, corner, index, epilogue_.pack(chunk));
      } else {
        epilogue_.scatter(chunk, corner);
      }
    }
  }

  ESTOC_DEVICE void finish() { staging_.finish(); }

 private:
  const Epilogue& epilogue_;
  const arch::TensorMap& map_;
  Store& staging_;
};

}  // namespace estoc::detail
