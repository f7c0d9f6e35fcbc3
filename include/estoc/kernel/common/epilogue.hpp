// From a warp's accumulators to the values of D, in the same registers: alpha, B's scales, the bias, C and the
// activation.
#pragma once

#include <estoc/kernel/common/chunks.hpp>
#include <estoc/kernel/common/fragment_io.hpp>
#include <estoc/kernel/common/scale_source.hpp>
#include <estoc/numeric/activate.hpp>

namespace estoc::detail {

/// The scale and the bias of each of the caller's columns in some chunks, spread over a warp's lanes.
template <class Acc, int Count>
class ColumnTerms {
  using All = Chunks<Acc, Count>;
  using Chunk = typename All::Chunk;
  using Value = typename Acc::Value;

 public:
  /// Only issues the loads: their values are not needed until `apply`.
  template <class PlaceOf>
  ESTOC_DEVICE void load(const EpilogueParams& epilogue, PlaceOf place_of) {
    const int batch = place_of(0).corner.batch;
    const auto for_each_index = [&](auto visit) {
      ESTOC_UNROLL
      for (int i = 0; i < All::count; ++i) {
        const Place place = place_of(i);
        visit(i, epilogue.transposed ? estoc::min(place.corner.row + lane_index(), place.row_end - 1)
                                     : estoc::min(place.corner.column + lane_index(), place.column_end - 1));
      }
    };
    ESTOC_UNROLL
    for (int i = 0; i < All::count; ++i) {
      scales_[i] = 1;
      biases_[i] = -Value{0};  // Which leaves the sign of a zero as it is.
    }
    if (!std::is_integral_v<Value> && epilogue.scales.data != nullptr) {
      for_each_index([&](int i, int index) { scales_[i] = *first_scale(epilogue.scales, batch, index); });
    }
    const Matrix& bias = epilogue.bias;
    if (!bias.present()) return;
    if constexpr (std::is_same_v<Value, double>) {
      for_each_index([&](int i, int index) { biases_[i] = detail::load<double>(bias, batch, 0, index); });
    } else if (size_of(bias.type) == sizeof(Value)) {
      for_each_index([&](int i, int index) { biases_[i] = bias.at<Value>(batch, 0, index); });
    } else {
      for_each_index([&](int i, int index) {
        biases_[i] = bit_cast<Value>(std::uint32_t{bias.at<std::uint16_t>(batch, 0, index)});
      });
    }
  }

  /// Makes each value `alpha * scale * value + bias`.
  ESTOC_DEVICE void apply(const EpilogueParams& epilogue, Acc (&acc)[Count]) {
    const auto alpha = static_cast<Value>(epilogue.alpha);
    const bool scaled = !std::is_integral_v<Value> && epilogue.scales.data != nullptr;
    if constexpr (std::is_same_v<Value, float>) {
      if (size_of(epilogue.bias.type) == 2) {
        ESTOC_UNROLL
        for (float& bias : biases_) bias = widen_half(bit_cast<std::uint32_t>(bias), epilogue.bias.type);
      }
    }
    const auto scale_of = [&](int index, int lane) {
      return std::is_integral_v<Value> ? alpha : __shfl_sync(~0U, alpha * static_cast<Value>(scales_[index]), lane);
    };
    const auto bias_of = [&](int index, int lane) { return __shfl_sync(~0U, biases_[index], lane); };
    // A lane holds each of its columns in two rows. Shuffles are slow, so each case has only those that it needs.
    constexpr int columns_per_lane = Chunk::count / 2;
    const auto along_columns = [&](auto times, auto plus) {
      ESTOC_UNROLL
      for (int column = 0; column < Count * Acc::count / 2; ++column) {
        const int index = column / columns_per_lane;
        const int holder = Chunk::column(lane_index(), Chunk::value_at(0, column % columns_per_lane));
        const Value own_scale = times(index, holder);
        const Value own_bias = plus(index, holder);
        ESTOC_UNROLL
        for (int half = 0; half < 2; ++half) {
          Value& value = All::value(acc, index, Chunk::value_at(half, column % columns_per_lane));
          value = multiply_add(own_scale, value, own_bias);
        }
      }
    };
    if (epilogue.transposed || (!scaled && !epilogue.bias.present())) {
      const int upper = Chunk::row(lane_index(), 0);
      const Value row_scales[] = {scale_of(0, upper), scale_of(0, upper + 8)};
      const Value row_biases[] = {bias_of(0, upper), bias_of(0, upper + 8)};
      ESTOC_UNROLL
      for (int i = 0; i < Count * Acc::count; ++i) {
        Value& value = acc[i / Acc::count].values[i % Acc::count];
        const int half = Acc::row(0, i % Acc::count) / 8;
        value = multiply_add(row_scales[half], value, row_biases[half]);
      }
    } else if (!scaled) {
      along_columns([&](int /*index*/, int /*lane*/) { return alpha; }, bias_of);
    } else if (!epilogue.bias.present()) {
      along_columns(scale_of, [](int /*index*/, int /*lane*/) { return -Value{0}; });
    } else {
      along_columns(scale_of, bias_of);
    }
  }

 private:
  float scales_[All::count];
  Value biases_[All::count];  // A 16-bit one is held as its bits.
};

/// Replaces each gate by its gated activation. The choice of function is made once, outside the loop.
template <int Count>
ESTOC_DEVICE void activate_gates(Activation activation, float (&gates)[Count], const float (&ups)[Count]) {
  constexpr int first = static_cast<int>(Activation::swiglu);
  constexpr int functions = static_cast<int>(Activation::clamped_swiglu) - first + 1;
  with_constant<functions, first>(static_cast<int>(activation), [&](auto function) {
    ESTOC_UNROLL
    for (int i = 0; i < Count; ++i) gates[i] = activate(static_cast<Activation>(function.value), gates[i], ups[i]);
  });
}

/// The arithmetic of the epilogue, on a warp's accumulators. Chunk `index` belongs at `place_of(index)`.
template <class Acc, int Count>
class EpilogueOps {
  using All = Chunks<Acc, Count>;
  using Chunk = typename All::Chunk;
  using Value = typename Acc::Value;
  static constexpr bool doubles = std::is_same_v<Value, double>;

 public:
  /// Comes before `apply`. A kernel with registers to spare calls it before the mainloop, which then hides the loads.
  template <class PlaceOf>
  ESTOC_DEVICE void load_terms(const EpilogueParams& epilogue, PlaceOf place_of) {
    if constexpr (!doubles) terms_.load(epilogue, place_of);
  }

  template <class PlaceOf>
  ESTOC_DEVICE void apply(const EpilogueParams& epilogue, Acc (&acc)[Count], PlaceOf place_of, bool leaves_c = false) {
    // Steps that are bound by instruction issue are unrolled. Those that wait for memory or for the special function
    // unit run in a loop over the chunks, which keeps the code small.
    const Activation activation = epilogue.activation;
    const bool has_c = epilogue.c.matrix.present() && !leaves_c;
    if constexpr (!doubles) terms_.apply(epilogue, acc);
    if (doubles || has_c || activation == Activation::silu || activation == Activation::gelu_tanh) {
      All::change_each(acc, [&](int index, Chunk& chunk) {
        if constexpr (doubles) apply_terms(epilogue, chunk, place_of(index));
        if (has_c) add(chunk, static_cast<Value>(epilogue.beta), FragmentIo(epilogue.c).load<Chunk>(place_of(index)));
        if constexpr (doubles) activate_if<Activation::gelu>(activation, chunk);
        activate_if<Activation::silu>(activation, chunk);
        activate_if<Activation::gelu_tanh>(activation, chunk);
      });
    }
    if constexpr (!doubles) activate_if<Activation::gelu>(activation, acc);
    activate_if<Activation::relu>(activation, acc);
  }

 private:
  template <Activation Function, class Values>
  ESTOC_DEVICE static void activate_if(Activation activation, Values& acc) {
    if (activation != Function) return;
    if constexpr (std::is_array_v<Values>) {
      ESTOC_UNROLL
      for (Acc& one : acc) activate_if<Function>(Function, one);
    } else if constexpr (std::is_floating_point_v<Value>) {
      ESTOC_UNROLL
      for (Value& value : acc.values) value = activate(Function, value);
    } else if constexpr (Function == Activation::relu) {
      ESTOC_UNROLL
      for (Value& value : acc.values) value = estoc::max(value, 0);
    }
  }

  ESTOC_DEVICE static void apply_terms(const EpilogueParams& epilogue, Chunk& chunk, Place place) {
    Chunk one[] = {chunk};
    ColumnTerms<Chunk, 1> terms;
    terms.load(epilogue, [&](int /*index*/) { return place; });
    terms.apply(epilogue, one);
    chunk = one[0];
  }

  ESTOC_DEVICE static void add(Chunk& chunk, Value beta, const Chunk& addend) {
    ESTOC_UNROLL
    for (int i = 0; i < Chunk::count; ++i) chunk.values[i] = multiply_add(beta, addend.values[i], chunk.values[i]);
  }

  ColumnTerms<Acc, Count> terms_;
};

}  // namespace estoc::detail
