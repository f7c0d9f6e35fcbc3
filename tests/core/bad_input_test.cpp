#include "core/bad_input.hpp"

#include <cmath>

namespace estoc::test::bad_input {
namespace {

TEST_F(BadInput, TheUnchangedOperandsAreValid) {
  EXPECT_NO_THROW(gemm(a, b, d));
  EXPECT_NO_THROW(gemm(read_only(a), read_only(b), d, {.c = read_only(d)}));
  EXPECT_NO_THROW(quantize(a, codes));
  EXPECT_NO_THROW(gemm(codes, b, d));
}

TEST_F(BadInput, Shapes) {
  gemm_refused(Kind::value, {"gemm: a is 4x6 and b is 7x5, but b must have as many rows as a has columns"}, a,
               fresh(f32, {7, 5}), d);
  gemm_refused(Kind::value, {"gemm: d is 5x4, but the product of 4x6 and 6x5 is 4x5"}, a, b, d.transposed());
  gemm_refused(Kind::value, {"gemm: d is 4x5, but for the product of 4x6 and 6 it must be 4x4"}, a, fresh(f32, {6}), d);
  gemm_refused(Kind::value, {"gemm: a is a scalar"}, fresh(f32, {}), b, d);
  gemm_refused(Kind::value, {"gemm: a is 2x4x6 and d is 3x4x5, but the batch"}, fresh(f32, {2, 4, 6}), b,
               fresh(f32, {3, 4, 5}));
  gemm_refused(Kind::value, {"gemm: b is 2x6x5 and d is 4x5, but the batch"}, a, fresh(f32, {2, 6, 5}), d);
}

TEST_F(BadInput, Types) {
  gemm_refused(Kind::type, {"gemm: a is s64, but it must be", "e4m3"}, fresh(s64, {4, 6}), b, d);
  gemm_refused(Kind::type, {"gemm: d is e5m2, but it must be", "f32, f16"}, a, b, fresh(e5m2, {4, 5}));
  gemm_refused(Kind::type, {"gemm: b is an unknown type"}, a, fresh(static_cast<DType>(99), {6, 5}), d);
  gemm_refused(Kind::type, {"gemm: d has scales"}, a, b, Scaled{d, fresh(f32, {1, 1}), {4, 5}});
}

TEST_F(BadInput, Addresses) {
  gemm_refused(Kind::value, {"gemm: b is a null pointer, but its shape is 6x5"}, a,
               View(static_cast<void*>(nullptr), f32, {6, 5}), d);
  gemm_refused(Kind::value, {"gemm: a starts at 0x", "f32 elements must be aligned to 4 bytes"}, moved(a, 2), b, d);
  gemm_refused(Kind::value, {"gemm: d is read-only"}, a, b, read_only(d));
  gemm_refused(Kind::value, {"gemm: d is 4x5 with strides 4x1, but an output's elements must not overlap"}, a, b,
               View(d.data(), f32, {4, 5}, {4, 1}, {}));
  gemm_refused(Kind::value, {"gemm: d is 4x5 with strides 0x1"}, a, b, View(d.data(), f32, {4, 5}, {0, 1}, {}));
}

TEST_F(BadInput, Devices) {
  const Device gpu = Device::cuda(0);
  gemm_refused(Kind::value, {"gemm: b is on cuda:0, but a is on cpu"}, a, fresh(f32, {6, 5}, gpu), d);
  gemm_refused(Kind::value, {"gemm: a.scales is on cuda:0, but a is on cpu"},
               Scaled{codes.data, fresh(f32, {4, 2}, gpu), {1, 4}}, b, d);
  option_refused(Kind::value, {"gemm: c is on cuda:0"}, {.c = fresh(f32, {4, 5}, gpu)});
  option_refused(Kind::value, {"gemm: bias is on cuda:0"}, {.bias = fresh(f32, {5}, gpu)});
  quantize_refused(Kind::value, {"quantize: out is on cpu, but x is on cuda:0"}, fresh(f32, {4, 6}, gpu), codes);
}

TEST_F(BadInput, AMissingGpu) {
  const Device gpu = Device::cuda(gpu_count());
  const std::string name = to_string(gpu);
  gemm_refused(Kind::device, {name}, fresh(f32, {4, 6}, gpu), fresh(f32, {6, 5}, gpu), fresh(f32, {4, 5}, gpu));
  quantize_refused(Kind::device, {name}, fresh(f32, {4, 6}, gpu),
                   {fresh(e4m3, {4, 6}, gpu), fresh(f32, {1, 1}, gpu), {4, 6}});
  refused(Kind::device, {name}, [&] { const Buffer buffer(gpu, 16); });
  refused(Kind::device, {name}, [&] { gpu_info(gpu.index); });
  refused(Kind::device, {name}, [&] { synchronize(gpu); });
  refused(Kind::device, {"cuda:-1"}, [&] { gpu_info(-1); });
}

TEST_F(BadInput, Scales) {
  const auto scaled_refused = [&](Kind kind, Parts parts, const Scaled& left) {
    gemm_refused(kind, parts, left, b, d);
  };
  scaled_refused(Kind::value, {"gemm: a.scales is 4x2, but a 4x6 matrix in 1x2 blocks needs 4x3"},
                 {codes.data, codes.scales, {1, 2}});
  scaled_refused(Kind::value, {"gemm: a.scales is 4x2, but a 4x6 matrix in 1x4 blocks from origin (0, 3) needs 4x3"},
                 {codes.data, codes.scales, {1, 4}, {0, 3}});
  scaled_refused(Kind::value, {"gemm: a.block is 0x4, but its extents must be from 1"},
                 {codes.data, codes.scales, {0, 4}});
  scaled_refused(Kind::value, {"gemm: a.origin is (0, 4), but it must lie inside one 1x4 block"},
                 {codes.data, codes.scales, {1, 4}, {0, 4}});
  scaled_refused(Kind::value, {"gemm: a.origin is (-1, 0)"}, {codes.data, codes.scales, {1, 4}, {-1, 0}});
  scaled_refused(Kind::type, {"gemm: a.scales is f64, but it must be f32"}, {codes.data, fresh(f64, {4, 2}), {1, 4}});
  scaled_refused(Kind::value, {"gemm: a.scales is 8, but it must have 2 axes"}, {codes.data, fresh(f32, {8}), {1, 4}});
  scaled_refused(Kind::value, {"gemm: a.scales is 2x4x2 and a is 4x6"}, {codes.data, fresh(f32, {2, 4, 2}), {1, 4}});
  gemm_refused(Kind::value, {"gemm: b.scales is 2x1, but a 6x5 matrix in 4x4 blocks needs 2x2"}, a,
               Scaled{b, fresh(f32, {2, 1}), {4, 4}}, d);
}

TEST_F(BadInput, Overlaps) {
  gemm_refused(Kind::value, {"gemm: d at 0x", "overlaps a at 0x"}, a, b, a.slice(1, 0, 5));
  gemm_refused(Kind::value, {"gemm: d at 0x", "overlaps b at 0x"}, a, b, b.slice(0, 2, 6));
  gemm_refused(Kind::value, {"gemm: d at 0x", "overlaps a.scales"}, Scaled{a, d.slice(1, 3, 5), {1, 4}}, b, d);
  option_refused(Kind::value, {"gemm: d at", "overlaps c at", "unless c is exactly d"}, {.c = moved(d, 4)});
  option_refused(Kind::value, {"overlaps c"}, {.c = View(d.data(), f32, {5, 4}).transposed()});
  option_refused(Kind::value, {"overlaps bias"}, {.bias = View(d.data(), f32, {5})});
  gemm_refused(Kind::value, {"overlaps c"}, a, b, View(d.data(), f32, {2, 4, 5}), {.c = d});
  const auto workspace_in = [](const View& view) { return std::span(static_cast<std::byte*>(view.data()) + 8, 4); };
  option_refused(Kind::value, {"gemm: workspace at", "overlaps b"}, {.workspace = workspace_in(b)});
  option_refused(Kind::value, {"gemm: workspace at", "overlaps d"}, {.workspace = workspace_in(d)});
}

TEST_F(BadInput, ViewsThatOnlyInterleaveAreValid) {
  const View both = fresh(f32, {4, 11});
  EXPECT_NO_THROW(gemm(both.slice(1, 0, 6), b, both.slice(1, 6, 11)));
}

TEST_F(BadInput, Epilogue) {
  option_refused(Kind::type, {"gemm: c is f16, but it must have d's type, f32"}, {.c = fresh(f16, {4, 5})});
  option_refused(Kind::value, {"gemm: c is 2x5, but it must broadcast to d's shape, 4x5"}, {.c = fresh(f32, {2, 5})});
  option_refused(Kind::value, {"gemm: c is 2x4x5, but it must broadcast to d's shape, 4x5"},
                 {.c = fresh(f32, {2, 4, 5})});
  option_refused(Kind::value, {"gemm: beta is 0.5, but there is no c"}, {.beta = 0.5});
  option_refused(Kind::value, {"gemm: bias is 4, but it must be a vector of 5"}, {.bias = fresh(f32, {4})});
  option_refused(Kind::value, {"gemm: bias is 1x5"}, {.bias = fresh(f32, {1, 5})});
  option_refused(Kind::type, {"gemm: bias is e4m3"}, {.bias = fresh(e4m3, {5})});
  option_refused(Kind::value, {"gemm: activation is 77"}, {.activation = static_cast<Activation>(77)});
}

TEST_F(BadInput, Integers) {
  const View left = fresh(s8, {4, 6});
  const View right = fresh(u8, {6, 5});
  const View out = fresh(s32, {4, 5});
  const auto integers_refused = [&](Kind kind, Parts parts, const GemmOptions& options) {
    gemm_refused(kind, parts, left, right, out, options);
  };
  gemm_refused(Kind::type, {"gemm: a is s8 and b is f32, but the factors must both be integers"}, left, b, out);
  gemm_refused(Kind::type, {"gemm: d is f32, but with integer factors it must be s32"}, left, right, d);
  gemm_refused(Kind::type, {"gemm: d is s32, but it must be f64"}, a, b, out);
  gemm_refused(Kind::type, {"gemm: b has scales, but integer factors take none"}, left,
               Scaled{right, fresh(f32, {1, 1}), {6, 5}}, out);
  integers_refused(Kind::value, {"gemm: alpha is 0.5, but", "a whole number"}, {.alpha = 0.5});
  integers_refused(Kind::value, {"gemm: alpha is nan"}, {.alpha = std::nan("")});
  integers_refused(Kind::value, {"gemm: beta is 2147483648, but", "fits in s32"}, {.c = out, .beta = 0x1p31});
  integers_refused(Kind::value, {"gemm: activation is gelu, but", "none or relu"}, {.activation = Activation::gelu});
  integers_refused(Kind::type, {"gemm: bias is f32, but it must be s32"}, {.bias = fresh(f32, {5})});
  option_refused(Kind::type, {"gemm: bias is s32"}, {.bias = fresh(s32, {5})});
  EXPECT_NO_THROW(gemm(left, right, out, {.c = out, .alpha = -0x1p31, .activation = Activation::relu}));
}

TEST_F(BadInput, OtherGatesAndInterleaving) {
  option_refused(Kind::value, {"gemm: activation is 9, which is not a value"},
                 {.activation = static_cast<Activation>(9)});
  option_refused(Kind::value, {"gemm: b is 6x5, but geglu needs an even"}, {.activation = Activation::geglu});
  gemm_refused(Kind::value, {"gemm: d is 4x10, but clamped_swiglu of the product of 4x6 and 6x10 is 4x5"}, a,
               fresh(f32, {6, 10}), fresh(f32, {4, 10}), {.activation = Activation::clamped_swiglu});
  option_refused(Kind::value, {"gemm: interleaved is set and activation is silu, but only a gated one"},
                 {.activation = Activation::silu, .interleaved = true});
}

TEST_F(BadInput, Swiglu) {
  constexpr Activation swiglu = Activation::swiglu;
  const View both = fresh(f32, {6, 10});
  const auto gated_refused = [&](Parts parts, GemmOptions options) {
    options.activation = swiglu;
    gemm_refused(Kind::value, parts, a, both, d, options);
  };
  option_refused(Kind::value, {"gemm: b is 6x5, but swiglu needs an even number of columns"}, {.activation = swiglu});
  gemm_refused(Kind::value, {"gemm: d is 4x10, but swiglu of the product of 4x6 and 6x10 is 4x5"}, a, both,
               fresh(f32, {4, 10}), {.activation = swiglu});
  gemm_refused(Kind::type, {"gemm: d is f64, but with swiglu"}, a, both, fresh(f64, {4, 5}), {.activation = swiglu});
  gated_refused({"gemm: c is 4x5, but it must broadcast to the shape of the product before swiglu, 4x10"}, {.c = d});
  gated_refused({"gemm: bias is 5, but it must be a vector of 10"}, {.bias = fresh(f32, {5})});
  const View wide = fresh(f32, {4, 10});
  gemm_refused(Kind::value, {"gemm: d at", "overlaps c"}, a, both, wide.slice(1, 0, 5),
               {.c = wide, .activation = swiglu});
  gated_refused({"gemm: workspace has 0 aligned bytes, but swiglu needs 256 for the FP32 result"},
                {.workspace = std::span<std::byte>()});
}

TEST_F(BadInput, AnFp8Output) {
  const View data = fresh(e4m3, {4, 5});
  const View scales = fresh(f32, {4, 1});
  const auto output_refused = [&](Kind kind, Parts parts, const Scaled& out, const GemmOptions& options = {}) {
    gemm_refused(kind, parts, a, b, out, options);
  };
  output_refused(Kind::value, {"gemm: d.block is 1x64, but an FP8 output's must be 1x128"}, {data, scales, {1, 64}});
  output_refused(Kind::value, {"gemm: d.origin is (0, 3), but"}, {data, scales, {1, 128}, {0, 3}});
  output_refused(Kind::type, {"gemm: d.scales is e8m0, but it must be f32"}, {data, fresh(e8m0, {4, 1}), {1, 128}});
  output_refused(Kind::value, {"gemm: d.scales is 3x1, but", "needs 4x1"}, {data, scales.slice(0, 0, 3), {1, 128}});
  output_refused(Kind::value, {"gemm: d.scales is read-only"}, {data, read_only(scales), {1, 128}});
  output_refused(Kind::value, {"gemm: d.scales at", "overlaps a at"}, {data, a.slice(1, 0, 1), {1, 128}});
  output_refused(Kind::value, {"gemm: d.scales is 4x1, but each of the 2 batches"},
                 {fresh(e4m3, {2, 4, 5}), scales, {1, 128}});
  output_refused(Kind::type, {"gemm: c is e4m3, but it must be f32, f16 or bf16"}, {data, scales, {1, 128}},
                 {.c = data});
  output_refused(
      Kind::unsupported, {"reference_gemm_cpu/then-finish", "workspace has 0 aligned bytes, but it needs 256"},
      {data, scales, {1, 128}}, {.workspace = std::span<std::byte>(), .kernel = "reference_gemm_cpu/then-finish"});
}

TEST_F(BadInput, LimitsAndKernelNames) {
  option_refused(Kind::value, {"gemm: math is 9"}, {.math = static_cast<Math>(9)});
  option_refused(Kind::unsupported, {"is not a schedule"}, {.kernel = "reference_gemm_cpu/then-finish"});
  option_refused(Kind::value, {"gemm: max_threads is -1"}, {.max_threads = -1});
  option_refused(Kind::value, {"gemm: max_sms is -2"}, {.max_sms = -2});
  option_refused(Kind::value, {"gemm: kernel is \"fastest\", which is not a GEMM"}, {.kernel = "fastest"});
  option_refused(Kind::value, {"which is not a GEMM"}, {.kernel = "reference_quantize_cpu"});
  option_refused(Kind::unsupported, {"reference_gemm_cpu/split2", "is not a schedule"},
                 {.kernel = "reference_gemm_cpu/split2"});
  gemm_refused(Kind::unsupported, {"reference_gemm_cpu", "does not run on the operands' device, cuda:0"},
               fresh(f32, {4, 6}, Device::cuda()), fresh(f32, {6, 5}, Device::cuda()),
               fresh(f32, {4, 5}, Device::cuda()), {.kernel = "reference_gemm_cpu"});
  EXPECT_NO_THROW(gemm(a, b, d, {.max_threads = 1'000'000}));
}

TEST_F(BadInput, Quantize) {
  quantize_refused(Kind::type, {"quantize: x is s32, but it must be f64, f32"}, fresh(s32, {4, 6}), codes);
  quantize_refused(Kind::type, {"quantize: out is f16, but it must be e4m3 or e5m2"}, a,
                   {fresh(f16, {4, 6}), codes.scales, {1, 4}});
  quantize_refused(Kind::value, {"quantize: x is 24, but it must have 2 axes"}, fresh(f32, {24}), codes);
  quantize_refused(Kind::value, {"quantize: out is 4x6, but it must have x's shape, 6x5"}, b, codes);
  quantize_refused(Kind::value, {"quantize: out.scales is 4x2, but a 4x6 matrix in 2x4 blocks needs 2x2"}, a,
                   {codes.data, codes.scales, {2, 4}});
  quantize_refused(Kind::value, {"quantize: out.scales is 4x2, but each of the 3 batches"}, fresh(f32, {3, 4, 6}),
                   {fresh(e4m3, {3, 4, 6}), codes.scales, {1, 4}});
  quantize_refused(Kind::value, {"quantize: out.scales is read-only"}, a,
                   {codes.data, read_only(codes.scales), {1, 4}});
  quantize_refused(Kind::value, {"quantize: out at", "overlaps x"}, a,
                   {View(a.data(), e4m3, {4, 6}), codes.scales, {1, 4}});
  quantize_refused(Kind::value, {"quantize: out.scales at", "overlaps out at"}, a,
                   {codes.data, View(codes.data.data(), f32, {4, 2}), {1, 4}});
  quantize_refused(Kind::value, {"quantize: eps is 0, but it must be finite and at least"}, a, codes, {.eps = 0});
  quantize_refused(Kind::value, {"quantize: eps is nan"}, a, codes, {.eps = std::nanf("")});
  quantize_refused(Kind::value, {"quantize: max_threads is -3"}, a, codes, {.max_threads = -3});
  quantize_refused(Kind::value, {"quantize: x is 4x5, but swiglu needs an even number"}, d, codes, {.swiglu = true});
  quantize_refused(Kind::value, {"quantize: out is 4x6, but it must have x's shape at half the width, 4x3"}, a, codes,
                   {.swiglu = true});
  quantize_refused(Kind::value, {"quantize: out.scales is e8m0", "pow2 is not set"}, a,
                   {codes.data, fresh(e8m0, {4, 2}), {1, 4}});
}

TEST_F(BadInput, Dequantize) {
  const auto dequantize_refused = [&](Kind kind, Parts parts, const Scaled& x, const View& out) {
    refused(kind, parts, [&] { dequantize(x, out); });
  };
  dequantize_refused(Kind::type, {"dequantize: x is f32, but it must be e4m3 or e5m2"}, {a, codes.scales, {1, 4}}, a);
  dequantize_refused(Kind::type, {"dequantize: out is f64, but it must be"}, codes, fresh(f64, {4, 6}));
  dequantize_refused(Kind::value, {"dequantize: out is 4x5, but it must have x's shape, 4x6"}, codes, d);
  dequantize_refused(Kind::value, {"dequantize: x.scales is 4x2, but"}, {codes.data, codes.scales, {1, 2}}, a);
  dequantize_refused(Kind::value, {"dequantize: out is read-only"}, codes, read_only(a));
  dequantize_refused(Kind::value, {"dequantize: out at", "overlaps x.scales"}, codes,
                     View(codes.scales.data(), f16, {4, 6}));
  dequantize_refused(Kind::value, {"dequantize: out is on cuda:0"}, codes, fresh(f32, {4, 6}, Device::cuda()));
  refused(Kind::value, {"dequantize: max_threads is -1"}, [&] { dequantize(codes, a, {.max_threads = -1}); });
}

TEST_F(BadInput, ScaleLayouts) {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  refused(Kind::value, {"scale_layout: shape is 7, but it must have 2 axes"}, [] { scale_layout({7}, {1, 128}); });
  refused(Kind::value, {"scale_layout: shape is 7x-1"}, [] { scale_layout({7, -1}, {1, 128}); });
  refused(Kind::value, {"scale_layout: block is 1x0, but"}, [] { scale_layout({7, 9}, {1, 0}); });
  refused(Kind::value, {"scale_layout: shape is", "2^56"}, [] { scale_layout({huge, huge}, {1, 1}); });
}

TEST_F(BadInput, Views) {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  refused(Kind::value, {"view: shape is 2x-1, but no extent may be negative"}, [&] { fresh(f32, {2, -1}); });
  refused(Kind::value, {"view: shape is", "fewer than 2^63 elements"}, [&] { fresh(f32, {huge, huge}); });
  refused(Kind::value, {"view: a shape has 9 or more axes"}, [&] { fresh(f32, {1, 1, 1, 1, 1, 1, 1, 1, 1}); });
  refused(Kind::value, {"view: there are 1 strides, but a shape of 4x6 needs 2"}, [&] {
    const View view(a.data(), f32, {4, 6}, {1}, {});
  });
  refused(Kind::value, {"spans at most 2^56"}, [&] { const View view(a.data(), f32, {huge, 2}, {-huge, 1}, {}); });
  refused(Kind::value, {"transposed: the view is 6"}, [&] { (void)fresh(f32, {6}).transposed(); });
  refused(Kind::value, {"slice: axis is -3, but the view has 2 axes"}, [&] { (void)a.slice(-3, 0, 1); });
  refused(Kind::value, {"slice: the range is 2 to 7, but axis 1 runs from 0 to 6"}, [&] { (void)a.slice(1, 2, 7); });
  refused(Kind::value, {"slice: the range is 3 to 2"}, [&] { (void)codes.slice(0, 3, 2); });
  refused(Kind::value, {"slice: block is 0x4"}, [&] { (void)Scaled{codes.data, codes.scales, {0, 4}}.slice(0, 0, 1); });
}

TEST_F(BadInput, BuffersAndClusters) {
  Buffer buffer(Device::cpu(), 16);
  refused(Kind::value, {"buffer: the copy is 9 bytes at offset 8, but the buffer has 16"},
          [&] { buffer.copy_to_host(d.data(), 9, 8); });
  refused(Kind::value, {"buffer: the copy is"}, [&] { buffer.copy_from_host(d.data(), SIZE_MAX, 2); });
  refused(Kind::device, {"do not fit in the CPU's memory"}, [&] { const Buffer huge(Device::cpu(), SIZE_MAX); });
  refused(Kind::value, {"max_active_clusters: cluster is 4x4x2"}, [&] { max_active_clusters({4, 4, 2}); });
  refused(Kind::value, {"max_active_clusters: cluster is 0x1x1"}, [&] { max_active_clusters({0}); });
  refused(Kind::value, {"kernel is \"fastest\""}, [&] { max_active_clusters({2}, 0, "fastest"); });
  refused(Kind::unsupported, {"does not run in clusters"}, [&] { max_active_clusters({2}, 0, "reference_gemm_cpu"); });
}

}  // namespace
}  // namespace estoc::test::bad_input
