// The eager calls of estoc.torch's layers. The host's time bounds them, so they take their arguments by position.
#include <estoc/gemm.hpp>
#include <estoc/quantize.hpp>

#include "operation.hpp"
#include "parts.hpp"

namespace estoc::python {
namespace {

constexpr std::array<std::int64_t, 2> row_block{1, 128};

/// A batch of one matrix as that matrix.
View unbatched(const View& view) {
  const Dims& shape = view.shape();
  const Dims& strides = view.strides();
  if (view.rank() != 3 || shape[0] != 1) return view;
  return {view.data(), view.dtype(), {shape[1], shape[2]}, {strides[1], strides[2]}, view.device()};
}

std::optional<View> bias_of(ArrayReader& arrays, nb::handle bias) {
  if (bias.is_none()) return std::nullopt;
  return arrays.view(bias, {"gemm", "bias"});
}

/// `out = x @ weight + bias`, with `x` quantised in `block`s unless that is None. It has no keywords to search.
void run_linear(nb::handle x, nb::handle weight, nb::handle bias, nb::handle block, nb::handle out) {
  ArrayReader arrays;
  const View a = arrays.view(x, {"gemm", "a"});
  const HeldOperand b = arrays.weight(weight, {"gemm", "b"});
  const View d = arrays.view(out, {"gemm", "out"});
  GemmOptions options{.bias = bias_of(arrays, bias)};
  if (!block.is_none()) options.quantize_a = pair_of(block, {"gemm", "quantize_a"});

  FrameworkMemory memory;
  memory.use(arrays.gpu_framework(), arrays.first_device().index);
  options.stream = arrays.stream();
  options.allocator = memory.allocator();
  const nb::gil_scoped_release released;
  memory.retrying([&] { gemm(a, b, d, options); });
}

/// What a gated MLP needs beside its result, in one allocation: the hidden rows as `quantize` would lay them out, and
/// spare memory for the GEMMs.
class MlpRoom {
 public:
  MlpRoom(std::int64_t rows, std::int64_t width)
      : shape_{rows, width},
        scales_(scale_layout(shape_, row_block)),
        code_bytes_(aligned(rows * width)),
        scale_bytes_(aligned(scales_.elements * size_of(DType::f32))),
        // For few rows, the first GEMM writes gate and up in f32 before it gates them, and may need as much again.
        spare_bytes_(rows <= few_rows ? aligned(4 * rows * width * size_of(DType::f32)) : 0) {}

  /// Enough at any address.
  [[nodiscard]] std::size_t bytes() const { return workspace_alignment + code_bytes_ + scale_bytes_ + spare_bytes_; }

  /// The hidden rows and the spare memory.
  [[nodiscard]] std::pair<Scaled, std::span<std::byte>> parts_of(const View& room) const {
    if (room.rank() != 1 || room.strides()[0] != 1 || std::cmp_less(room.shape()[0], bytes())) {
      throw Error(Error::Kind::value, "gated_mlp: room is " + to_string(room.shape()) +
                                          ", but it must be a contiguous vector of " + std::to_string(bytes()));
    }
    const std::size_t padding = -reinterpret_cast<std::uintptr_t>(room.data()) % workspace_alignment;
    std::byte* const codes = static_cast<std::byte*>(room.data()) + padding;
    std::byte* const scales = codes + code_bytes_;
    return {{View(codes, DType::e4m3, shape_, room.device()),
             View(scales, DType::f32, scales_.shape, scales_.strides, room.device()), row_block},
            {scales + scale_bytes_, spare_bytes_}};
  }

 private:
  static constexpr std::int64_t few_rows = 64;

  static std::size_t aligned(std::int64_t bytes) {
    return (static_cast<std::size_t>(bytes) + workspace_alignment - 1) / workspace_alignment * workspace_alignment;
  }

  Dims shape_;
  ScaleLayout scales_;
  std::size_t code_bytes_;
  std::size_t scale_bytes_;
  std::size_t spare_bytes_;
};

/// `out = swiglu(x @ gate_up + first_bias) @ down + down_bias`, where `down` has `width` rows. Both inputs are rounded
/// to e4m3. `x` and `out` are matrices, or batches of one.
void run_gated_mlp(nb::handle x, nb::handle gate_up, nb::handle first_bias, nb::handle down, nb::handle down_bias,
                   std::int64_t width, nb::handle room, nb::handle out) {
  ArrayReader arrays;
  const View a = unbatched(arrays.view(x, {"gemm", "a"}));
  const HeldOperand first_b = arrays.weight(gate_up, {"gemm", "b"});
  const HeldOperand second_b = arrays.weight(down, {"gemm", "b"});
  const View d = unbatched(arrays.view(out, {"gemm", "out"}));
  const auto parts = MlpRoom(a.shape()[0], width).parts_of(arrays.view(room, {"gated_mlp", "room"}));
  const Scaled& hidden = parts.first;
  GemmOptions first{.bias = bias_of(arrays, first_bias), .activation = Activation::swiglu, .quantize_a = row_block};
  GemmOptions second{.bias = bias_of(arrays, down_bias)};

  FrameworkMemory memory;
  memory.use(arrays.gpu_framework(), arrays.first_device().index);
  memory.offer(parts.second);
  first.stream = second.stream = arrays.stream();
  first.allocator = second.allocator = memory.allocator();
  const nb::gil_scoped_release released;
  memory.retrying([&] { gemm(a, first_b, hidden, first); });
  memory.retrying([&] { gemm(hidden, second_b, d, second); });
}

}  // namespace

void add_layers(nb::module_& native) {
  native.def("linear", &run_linear, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg());
  native.def("gated_mlp_bytes", [](std::int64_t rows, std::int64_t width) { return MlpRoom(rows, width).bytes(); });
  native.def("gated_mlp", &run_gated_mlp, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg(), nb::arg());
}

}  // namespace estoc::python
