// One of the two products of an expert layer that has one token. Such a layer takes a few microseconds, so what counts
// is how soon the memory starts: there is no sort, no pipeline to set up, and no third kernel.
#include <estoc/numeric/activate.hpp>

#include "ops/moe/cuda/one_token/row_stream.hpp"
#include "ops/moe/cuda/raw_vector.hpp"

namespace estoc::detail {
namespace {

/// What finishes one row of one unit.
struct Terms {
  float scale = 1;
  float bias = 0;
  float routing_weight = 1;
  bool has_expert = false;
};

struct TokenStorage {
  float partials[TokenParams::most_warps][TokenParams::rows];
  Terms terms[TokenParams::most_warps][TokenParams::rows];
  float input_scales[TokenParams::most_inputs / output_block];
  alignas(16) std::uint16_t inputs[8];  // And as many more as the launch has room for.
};

template <class T, TokenWeights Weights>
class TokenProduct {
  using Stream = RowStream<T, Weights>;
  using Operand = typename Stream::Operand;
  static constexpr int rows = TokenParams::rows;
  static constexpr int per_thread = RawVector<T>::count;

 public:
  ESTOC_DEVICE explicit TokenProduct(const TokenParams& params) : params_(params) {}

  /// The second product starts only once the first has waited, so the ids and the weights are final by then, and its
  /// first loads need not wait.
  ESTOC_DEVICE void run() {
    const auto parts = static_cast<int>(params_.parts.divisor()) * own_units();
    const int part = warp_index();
    if (!params_.is_second) arch::wait_for_previous_kernel();
    arch::allow_next_kernel();
    // The token's loads go first, or they would queue behind all the weights'.
    if (!params_.is_second) load_inputs<T>(0);
    if (part < parts) start(part);
    const Terms terms = load_terms();
    if (params_.is_second) {
      arch::wait_for_previous_kernel();
      load_inputs<float>(0);
    }
    params_.is_second ? stage_inputs<float>() : stage_inputs<T>();
    __syncthreads();
    if (thread_ < own_units() * rows) shared_.terms[thread_ / rows][thread_ % rows] = terms;
    if (part < parts) {
      const int first = params_.is_second ? unit_at(unit_of(part)).slot * params_.input_pitch() : 0;
      float sums[2];
      stream_.run(params_, inputs() + first, shared_.input_scales + first / output_block, sums);
      if (lane_index() % 4 < 2)
        shared_.partials[part][lane_index() / 4 + lane_index() % 2 * 8] = lane_index() % 2 == 0 ? sums[0] : sums[1];
    }
    __syncthreads();
    params_.is_second ? add_slots() : activate_rows();
  }

 private:
  struct Unit {
    int slot;
    int block;
  };

  [[nodiscard]] ESTOC_DEVICE Operand* inputs() const {
    return reinterpret_cast<Operand*>(&shared_) + offsetof(TokenStorage, inputs) / sizeof(T);
  }
  [[nodiscard]] ESTOC_DEVICE bool gated() const { return is_gated(params_.activation); }
  [[nodiscard]] ESTOC_DEVICE int first_unit() const { return static_cast<int>(blockIdx.x) * params_.units_per_cta; }
  [[nodiscard]] ESTOC_DEVICE int own_units() const {
    return estoc::min(params_.units - first_unit(), params_.units_per_cta);
  }
  [[nodiscard]] ESTOC_DEVICE int unit_of(int part) const {
    return static_cast<int>(params_.parts.divide(static_cast<std::uint32_t>(part)));
  }

  /// `unit` counts from this CTA's first.
  [[nodiscard]] ESTOC_DEVICE Unit unit_at(int unit) const {
    const auto [outer, inner] = params_.inner_units.divmod(static_cast<std::uint32_t>(first_unit() + unit));
    return {static_cast<int>(params_.is_second ? inner : outer), static_cast<int>(params_.is_second ? outer : inner)};
  }

  /// With a gate, a block's first eight rows are gates, and the others what those multiply.
  [[nodiscard]] ESTOC_DEVICE int feature_of(int block, int row) const {
    return gated() ? block * (rows / 2) + row % (rows / 2) : block * rows + row;
  }
  /// A row past the edge is the last one again, and is never stored.
  [[nodiscard]] ESTOC_DEVICE int weight_row(int block, int row) const {
    const int feature = estoc::min(feature_of(block, row), params_.features - 1);
    const int half = gated() ? row / (rows / 2) : 0;
    return params_.interleaved ? 2 * feature + half : feature + half * params_.features;
  }

  ESTOC_DEVICE void start(int part) {
    const Unit unit = unit_at(unit_of(part));
    stream_.start(params_, params_.slots.expert_of(0, unit.slot),
                  {weight_row(unit.block, lane_index() / 4), weight_row(unit.block, lane_index() / 4 + 8)},
                  part - unit_of(part) * static_cast<int>(params_.parts.divisor()));
  }

  /// A CTA has a thread for each row of each unit. Nothing waits for these loads until the products are done.
  [[nodiscard]] ESTOC_DEVICE Terms load_terms() const {
    if (thread_ >= own_units() * rows) return {};
    const Unit unit = unit_at(thread_ / rows);
    const int expert = params_.slots.expert_of(0, unit.slot);
    if (expert < 0) return {};
    const int row = weight_row(unit.block, thread_ % rows);
    const Matrix& bias = params_.bias;
    const Matrix& routing = params_.routing_weights;
    Terms terms{.has_expert = true};
    if (params_.weight.tensor_scale.present())
      terms.scale = params_.weight.tensor_scale.template at<float>(expert, row, 0);
    if (bias.present()) terms.bias = load_scale(bias.data, bias.type, bias.offset(expert, 0, row));
    if (routing.present())
      terms.routing_weight = load_scale(routing.data, routing.type, routing.offset(0, 0, unit.slot));
    return terms;
  }

  template <class Given>
  ESTOC_DEVICE RawVector<Given>& held() {
    if constexpr (std::is_same_v<Given, float>) {
      return hidden_;
    } else {
      return token_;
    }
  }

  template <class Given>
  ESTOC_DEVICE void load_inputs(int first) {
    const int index = first + thread_ * per_thread;
    held<Given>() = {};
    const bool exists = index < params_.inputs() &&
                        (params_.depth % output_block == 0 || index % params_.input_pitch() < params_.depth);
    if (exists) held<Given>().load(static_cast<const Given*>(params_.input.data) + index);
  }

  template <class Given>
  ESTOC_DEVICE void stage_inputs() {
    const int step = threads_ * per_thread;
    ESTOC_NO_UNROLL
    for (int first = 0; first + thread_ / warp_threads * warp_threads * per_thread < params_.inputs(); first += step) {
      const RawVector<Given> given = held<Given>();
      load_inputs<Given>(first + step);
      stage(given, first + thread_ * per_thread);
    }
  }

  /// Each 16 threads take a block of 128. If it is quantised, its codes and scale are those of a longer batch. If it
  /// only becomes f16, a power of two brings it into range.
  template <class Given>
  ESTOC_DEVICE void stage(const RawVector<Given>& given, int index) const {
    float values[per_thread];
    float amax = params_.quantizes ? output_amax_floor : 0x1p-100F;
    ESTOC_UNROLL
    for (int i = 0; i < per_thread; ++i) {
      values[i] = given[i];
      amax = arch::max_or_nan(amax, fabsf(values[i]));
    }
    float scale = 1;
    if constexpr (Weights != TokenWeights::wide) {
      ESTOC_UNROLL
      for (int distance = 1; distance < output_block / per_thread; distance *= 2) {
        amax = arch::max_or_nan(amax, __shfl_xor_sync(~0U, amax, distance));
      }
      scale = params_.quantizes ? amax / static_cast<float>(Limits<e4m3>::max())
                                : __uint_as_float(__float_as_uint(amax) & 0x7f800000) * 0x1p-14F;
      const float reciprocal = 1 / scale;
      // One correction makes the product the correctly rounded quotient. An epilogue's FP8 output has none.
      const float correction = params_.is_second ? 0 : reciprocal;
      ESTOC_UNROLL
      for (float& value : values) {
        const float ratio = value * reciprocal;
        value = fmaf(fmaf(-ratio, scale, value), correction, ratio);
      }
    }
    const auto pair = [&](int i) {
      const bool in_codes = Weights != TokenWeights::wide && params_.quantizes;
      return in_codes ? widen_e4m3_pair(pack_pair<e4m3>(values[i], values[i + 1]))
                      : pack_pair<Operand>(values[i], values[i + 1]);
    };
    if (index >= params_.inputs()) return;
    reinterpret_cast<uint4&>(inputs()[index]) = {pair(0), pair(2), pair(4), pair(6)};
    if (index % output_block == 0) shared_.input_scales[index / output_block] = scale;
  }

  [[nodiscard]] ESTOC_DEVICE float result(int unit, int row) const {
    const auto parts = static_cast<int>(params_.parts.divisor());
    float sum = 0;
    ESTOC_NO_UNROLL
    for (int part = 0; part < parts; ++part) sum += shared_.partials[unit * parts + part][row];
    return fmaf(shared_.terms[unit][row].scale, sum * Stream::shortfall, shared_.terms[unit][row].bias);
  }

  ESTOC_DEVICE void activate_rows() const {
    for (int i = thread_; i < own_units() * rows; i += threads_) {
      const int own = i / rows, row = i % rows;
      const Unit unit = unit_at(own);
      const int feature = feature_of(unit.block, row);
      if (feature >= params_.features || (gated() && row >= rows / 2)) continue;
      params_.output.at<float>(0, unit.slot, feature) =
          gated() ? activate(params_.activation, result(own, row), result(own, row + rows / 2))
                  : activate(params_.activation, result(own, row));
    }
  }

  ESTOC_DEVICE void add_slots() const {
    const auto slots = static_cast<int>(params_.slots.k);
    for (int i = thread_; i / rows * slots < own_units(); i += threads_) {
      const int first = i / rows * slots, row = i % rows;
      float sum = 0;
      ESTOC_NO_UNROLL
      for (int unit = first; unit < first + slots; ++unit) {
        if (const Terms& terms = shared_.terms[unit][row]; terms.has_expert)
          sum = fmaf(terms.routing_weight, result(unit, row), sum);
      }
      const int feature = feature_of(unit_at(first).block, row);
      if (feature < params_.features) store(params_.output, 0, 0, feature, sum);
    }
  }

  const TokenParams& params_;
  TokenStorage& shared_ = arch::shared_memory<TokenStorage>();
  int thread_ = static_cast<int>(threadIdx.x);
  int threads_ = static_cast<int>(blockDim.x);
  Stream stream_;
  union {
    RawVector<T> token_;
    RawVector<float> hidden_;
  };
};

template <class T, TokenWeights Weights>
__global__ void __launch_bounds__(TokenParams::most_warps* warp_threads, 1)
    token_product(const __grid_constant__ TokenParams params) {
  TokenProduct<T, Weights>(params).run();
}

template <class T>
auto kernel_for(TokenWeights weights) {
  switch (weights) {
    case TokenWeights::wide: return token_product<T, TokenWeights::wide>;
    case TokenWeights::e4m3: return token_product<T, TokenWeights::e4m3>;
    case TokenWeights::int4: return token_product<T, TokenWeights::int4>;
    case TokenWeights::mxfp4: return token_product<T, TokenWeights::mxfp4>;
    default: return token_product<T, TokenWeights::nvfp4>;
  }
}

}  // namespace

void launch_token_product(const TokenParams& params, DType type, TokenWeights weights, Launch shape) {
  shape.shared_bytes = shared_bytes_of<TokenStorage>() + params.inputs() * size_of(type);
  launch(type == DType::f16 ? kernel_for<f16>(weights) : kernel_for<bf16>(weights), shape, params);
}

}  // namespace estoc::detail
