#include "ops/conv/cuda/hopper/as_gemm.hpp"

#include <estoc/tile/im2col_map.hpp>

#include "ops/conv/cuda/matrices.hpp"
#include "ops/gemm/cuda/kernel_problem.hpp"

namespace estoc::detail {

ConvAsGemm::ConvAsGemm(const ConvProblem& problem, const HopperInstance& instance)
    : problem_(problem), instance_(instance) {
  // The GEMM would take the transpose of a column-major D, and so give the loader's operands each other's sides.
  const auto find_matrices = [&] {
    d_ = matrix_of(problem.output());
    c_ = matrix_of(problem.c);
    if (is_column_major(d_) || c_.present() != problem.c.present()) d_ = {};
  };
  find_matrices();
  const bool ragged = problem.taps() > 1 && problem.channels % instance.config.tile_k() != 0;
  if (!of_weights() || (!ragged && !scatters())) return;
  batch_is_tap_ = true;
  find_matrices();
}

Matrix ConvAsGemm::matrix_of(const ConvTensor& tensor) const {
  IndexAxes rows = output_rows(problem_, tensor);
  if (batch_is_tap_) rows.extents[3] = 1;
  const std::optional<std::int64_t> stride = rows.uniform_stride();
  if (!stride || (batch_is_tap_ && problem_.groups > 1)) return {};
  if (!of_weights())
    return {tensor.data, tensor.type, tensor.group, *stride, problem_.filters > 1 ? tensor.channel : 0};
  const std::int64_t filter = problem_.filters > 1 ? tensor.outer : 0;
  return batch_is_tap_ ? Matrix{tensor.data, tensor.type, *stride, filter, tensor.channel}
                       : Matrix{tensor.data, tensor.type, tensor.group, filter, *stride};
}

bool ConvAsGemm::filters_contiguous() const {
  const HopperGemmConfig& config = instance_.config;
  return config.a_major == arch::Major::mn || config.b_major == arch::Major::mn;
}

int ConvAsGemm::rank() const { return !is_trivial(problem_.axes[0]) ? 5 : !is_trivial(problem_.axes[1]) ? 4 : 3; }

template <class Visit>
auto ConvAsGemm::with_x(Visit visit) const {
  const auto at_rank = [&]<int Rank>(TmaTensor<Rank> tensor) {
    const ConvTensor& x = problem_.x;
    FilterPositions positions[Rank - 2];
    tensor = {x.data, {(problem_.groups - 1) * x.group + problem_.channels}, {1}};
    for (int inner = 0; inner < Rank - 2; ++inner) {
      const Window window = window_of(problem_.axes[2 - inner]);
      tensor.extents[1 + inner] = window.inputs;
      tensor.strides[1 + inner] = x.space[2 - inner];
      positions[inner] = {window.first, window.outputs, window.stride};
    }
    tensor.extents[Rank - 1] = problem_.images;
    tensor.strides[Rank - 1] = x.outer;
    return visit(tensor, positions);
  };
  return rank() == 3 ? at_rank(TmaTensor<3>()) : rank() == 4 ? at_rank(TmaTensor<4>()) : at_rank(TmaTensor<5>());
}

std::pair<TmaTensor<4>, std::int64_t> ConvAsGemm::other_operand() const {
  if (of_weights()) {
    const ConvTensor& dy = problem_.y;
    return {{dy.data,
             {problem_.filters, problem_.output_pixels(), 1, problem_.groups},
             {1, IndexAxes::pixels(problem_, dy).least_stride(), 0, dy.group}},
            0};
  }
  const std::int64_t unit = 16 / size_of(problem_.w.type);
  std::int64_t before = 0, after = 0;  // The elements from the lowest tap to the first, and from that to the highest.
  for (int axis = 0; axis < conv_axes; ++axis) {
    const std::int64_t span = (problem_.axes[axis].filter - 1) * problem_.w.space[axis];
    (span < 0 ? before : after) += std::abs(span);
  }
  const ConvTensor w = (filters_contiguous() ? problem_.w.transposed() : problem_.w).moved_by(-before);
  const auto [columns, rows] = filters_contiguous() ? std::pair(problem_.filters, problem_.channels)
                                                    : std::pair(problem_.channels, problem_.filters);
  return {{w.data,
           {columns, rows, (before + after) / unit + 1, problem_.groups},
           {columns > 1 ? w.channel : 1, rows > 1 ? w.outer : 0, unit, w.group}},
          before / unit};
}

std::string ConvAsGemm::refusal() const {
  const int bytes = size_of(problem_.x.type);
  const auto x_rule = [&]<int Rank>(const TmaTensor<Rank>& x, const FilterPositions(&positions)[Rank - 2]) {
    for (const ConvAxis& axis : problem_.axes) {
      if (axis.reach(1) > im2col_offset_limit<Rank>)
        return "a filter may span at most 65536, 256 or 32 on 1, 2 or 3 axes";
    }
    return im2col_rule_broken(x, positions, bytes);
  };
  if (const char* rule = with_x(x_rule)) return message("TMA cannot gather the input: ", rule);
  for (const std::int64_t stride : problem_.w.space) {
    if (!of_weights() && stride * bytes % 16 != 0) return "w's taps must lie multiples of 16 bytes apart";
  }
  if (const char* rule = tma_rule_broken(other_operand().first, bytes)) {
    return message("TMA cannot load ", of_weights() ? "dy" : "w", " in this kernel's order: ", rule);
  }
  if (!scatters() || !(of_weights() || instance_.config.swapped)) return {};
  return of_weights() ? "dw's taps must be evenly spaced and, with groups, packed in multiples of 64 channels"
                      : "the output's pixels must be evenly spaced, with the channels last";
}

GemmProblem ConvAsGemm::gemm() const {
  const DType type = problem_.x.type;
  const std::int64_t unit = 16 / size_of(type), pixels = problem_.output_pixels();
  const std::int64_t terms = batch_is_tap_  ? problem_.channels
                             : of_weights() ? problem_.taps() * problem_.channels
                                            : problem_.taps() * chunks() * instance_.config.tile_k();
  // The rows of x's matrix overlap.
  const std::int64_t pitch = round_up(problem_.channels * ceil_div(problem_.input_pixels(), pixels), unit);
  const std::int64_t line = round_up(problem_.filters, unit);
  const std::int64_t next_group = problem_.groups > 1 ? unit : 0;
  const Matrix x{problem_.x.data, type, next_group, pitch, 1};
  const Matrix by_filters{problem_.x.data, type, next_group, line, 1};
  GemmProblem gemm{.device = problem_.device,
                   .batches = batch_is_tap_ ? problem_.taps() : problem_.groups,
                   .m = of_weights() ? problem_.filters : pixels,
                   .n = of_weights() ? terms : problem_.filters,
                   .k = of_weights() ? pixels : terms,
                   .a = {of_weights() ? by_filters.transposed() : x},
                   .b = {of_weights()           ? x
                         : filters_contiguous() ? by_filters
                                                : Matrix{x.data, type, next_group, 1, terms}},
                   .math = problem_.math,
                   .limits = problem_.limits};
  if (scatters()) {
    gemm.d = {problem_.x.data, problem_.y.type, next_group, line, 1};
    return gemm;
  }
  gemm.d = d_;
  gemm.c = c_;
  gemm.bias = problem_.bias;
  gemm.bias.batch_stride = problem_.groups > 1 ? problem_.filters * problem_.bias.column_stride : 0;
  gemm.alpha = problem_.alpha;
  gemm.beta = problem_.beta;
  gemm.activation = problem_.activation;
  return gemm;
}

Im2colParams ConvAsGemm::params() const {
  const bool x_is_b = of_weights() || instance_.config.swapped;
  const auto [other, first_tap] = other_operand();
  IndexAxes terms = IndexAxes::terms(problem_, problem_.w);
  terms.extents[3] = chunks();
  Im2colParams params{.other = make_tensor_map(other, x_is_b ? instance_.a_box : instance_.b_box),
                      .rank = rank(),
                      .pixels = IndexAxes::pixels(problem_, problem_.y).numbering(),
                      .chunks = terms.numbering(),
                      .first_tap = static_cast<int>(first_tap),
                      .group_channels = static_cast<int>(problem_.x.group),
                      .batch_is_tap = batch_is_tap_,
                      .scatters = scatters(),
                      .output = output_of(problem_)};
  with_x([&](const auto& x, const auto& positions) {
    params.x = make_im2col_map(x, positions, x_is_b ? instance_.b_box : instance_.a_box);
  });
  for (int axis = 0; axis < conv_axes; ++axis) {
    params.windows[axis] = window_of(problem_.axes[axis]);
    params.tap_steps[axis] = static_cast<int>(problem_.w.space[axis] * size_of(problem_.x.type) / 16);
  }
  return params;
}

}  // namespace estoc::detail
