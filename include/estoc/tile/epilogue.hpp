// From a warp's sums to the values of D, in the same registers: alpha, B's scales, the bias, C and the activation.
#pragma once

#include <estoc/numeric/activate.hpp>
#include <estoc/tile/chunk_port.hpp>
#include <estoc/tile/chunks.hpp>
#include <estoc/tile/scale_source.hpp>

namespace estoc::detail {

/// How D leaves a Hopper kernel: from registers, or by TMA in 16-bit or 32-bit elements. If all that remains is to add
/// a C that is D itself, TMA does that too.
enum class Route : std::uint8_t { direct, halves, words, added_words };

struct Epilogue {
  bool plain = false;         // There is nothing to do but round.
  bool transposed = false;    // The caller's columns, along which the bias and the scales run, are the kernel's rows.
  bool prefetches_c = false;  // Its rows are contiguous, and start at multiples of 16 bytes.
  Route route = Route::direct;
  Activation activation = Activation::none;
  double alpha = 1;
  double beta = 0;
  ChunkPort d;
  ChunkPort c;
  Matrix bias;         // With its stride as `column_stride`.
  ScaleSource scales;  // Those of the caller's B, if they are the same all along K and the mainloop leaves them out.
  Matrix d_scales;     // Of an FP8 D.
};

/// The scale and the bias of each of the caller's columns in some chunks, spread over a warp's lanes.
template <class Sum, int Count>
class ColumnTerms {
  using All = Chunks<Sum, Count>;
  using Chunk = typename All::Chunk;
  using Value = typename Sum::Value;

 public:
  /// Nothing waits for these loads before `apply`.
  template <class PlaceOf>
  ESTOC_DEVICE void load(const Epilogue& epilogue, PlaceOf place_of) {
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
      for_each_index([&](int i, int index) { scales_[i] = *epilogue.scales.first_scale(batch, index); });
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

  /// Makes each sum `alpha * scale * sum + bias`.
  ESTOC_DEVICE void apply(const Epilogue& epilogue, Sum (&sums)[Count]) {
    const auto alpha = static_cast<Value>(epilogue.alpha);
    const bool scaled = !std::is_integral_v<Value> && epilogue.scales.data != nullptr;
    if constexpr (std::is_same_v<Value, float>) {
      if (size_of(epilogue.bias.type) == 2) {
        ESTOC_UNROLL
        for (float& bias : biases_) bias = widen_half(bit_cast<std::uint32_t>(bias), epilogue.bias.type);
      }
    }
    const auto factor = [&](int index, int lane) {
      return std::is_integral_v<Value> ? alpha : __shfl_sync(~0U, alpha * static_cast<Value>(scales_[index]), lane);
    };
    const auto shift = [&](int index, int lane) { return __shfl_sync(~0U, biases_[index], lane); };
    // A lane holds each of its columns in two rows. Shuffles are slow, so each case has only those that it needs.
    const auto along_columns = [&](auto times, auto plus) {
      ESTOC_UNROLL
      for (int pair = 0; pair < Count * Sum::count / 2; ++pair) {
        const int index = 2 * pair / Chunk::count;
        const int upper = (pair / 2 * 4 + pair % 2) % Chunk::count;
        const Value own_factor = times(index, Chunk::column(lane_index(), upper));
        const Value own_shift = plus(index, Chunk::column(lane_index(), upper));
        ESTOC_UNROLL
        for (int i = upper; i <= upper + 2; i += 2)
          All::value(sums, index, i) = multiply_add(own_factor, All::value(sums, index, i), own_shift);
      }
    };
    if (epilogue.transposed || (!scaled && !epilogue.bias.present())) {
      const int upper = Chunk::row(lane_index(), 0);
      const Value factors[] = {factor(0, upper), factor(0, upper + 8)};
      const Value shifts[] = {shift(0, upper), shift(0, upper + 8)};
      ESTOC_UNROLL
      for (int i = 0; i < Count * Sum::count; ++i) {
        Value& sum = sums[i / Sum::count].values[i % Sum::count];
        sum = multiply_add(factors[i / 2 % 2], sum, shifts[i / 2 % 2]);
      }
    } else if (!scaled) {
      along_columns([&](int /*index*/, int /*lane*/) { return alpha; }, shift);
    } else if (!epilogue.bias.present()) {
      along_columns(factor, [](int /*index*/, int /*lane*/) { return -Value{0}; });
    } else {
      along_columns(factor, shift);
    }
  }

 private:
  float scales_[All::count];
  Value biases_[All::count];  // A 16-bit one is held as its bits.
};

/// Finishes a warp's sums. Chunk `index` belongs at `place_of(index)`.
template <class Sum, int Count>
class Finisher {
  using All = Chunks<Sum, Count>;
  using Chunk = typename All::Chunk;
  using Value = typename Sum::Value;
  static constexpr bool doubles = std::is_same_v<Value, double>;

 public:
  /// Precedes `finish`, by the whole mainloop if there are registers to spare.
  template <class PlaceOf>
  ESTOC_DEVICE void load_terms(const Epilogue& epilogue, PlaceOf place_of) {
    if constexpr (!doubles) terms_.load(epilogue, place_of);
  }

  template <class PlaceOf>
  ESTOC_DEVICE void finish(const Epilogue& epilogue, Sum (&sums)[Count], PlaceOf place_of, bool leaves_c = false) {
    // What is bound by instruction issue is unrolled. What waits for memory or for the special functions is not.
    const Activation activation = epilogue.activation;
    const bool has_c = epilogue.c.matrix.present() && !leaves_c;
    if constexpr (!doubles) terms_.apply(epilogue, sums);
    if (doubles || has_c || activation == Activation::silu || activation == Activation::gelu_tanh) {
      All::change_each(sums, [&](int index, Chunk& chunk) {
        if constexpr (doubles) apply_terms(epilogue, chunk, place_of(index));
        if (has_c) add(chunk, static_cast<Value>(epilogue.beta), epilogue.c.load<Chunk>(place_of(index)));
        if constexpr (doubles) activate_if<Activation::gelu>(activation, chunk);
        activate_if<Activation::silu>(activation, chunk);
        activate_if<Activation::gelu_tanh>(activation, chunk);
      });
    }
    if constexpr (!doubles) activate_if<Activation::gelu>(activation, sums);
    activate_if<Activation::relu>(activation, sums);
  }

 private:
  template <Activation Function, class Sums>
  ESTOC_DEVICE static void activate_if(Activation activation, Sums& sums) {
    if (activation != Function) return;
    if constexpr (std::is_array_v<Sums>) {
      ESTOC_UNROLL
      for (Sum& sum : sums) activate_if<Function>(Function, sum);
    } else if constexpr (std::is_floating_point_v<Value>) {
      ESTOC_UNROLL
      for (Value& value : sums.values) value = activate(Function, value);
    } else if constexpr (Function == Activation::relu) {
      ESTOC_UNROLL
      for (Value& value : sums.values) value = estoc::max(value, 0);
    }
  }

  ESTOC_DEVICE static void apply_terms(const Epilogue& epilogue, Chunk& chunk, Place place) {
    Chunk one[] = {chunk};
    ColumnTerms<Chunk, 1> terms;
    terms.load(epilogue, [&](int /*index*/) { return place; });
    terms.apply(epilogue, one);
    chunk = one[0];
  }

  ESTOC_DEVICE static void add(Chunk& chunk, Value factor, const Chunk& addend) {
    ESTOC_UNROLL
    for (int i = 0; i < Chunk::count; ++i) chunk.values[i] = multiply_add(factor, addend.values[i], chunk.values[i]);
  }

  ColumnTerms<Sum, Count> terms_;
};

}  // namespace estoc::detail
