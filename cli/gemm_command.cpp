#include "gemm_command.hpp"

#include <algorithm>

#include <estoc/gemm.hpp>

#include "bench_device/verifier.hpp"
#include "files/npy.hpp"
#include "files/operand_file.hpp"
#include "files/output.hpp"
#include "files/tuning_file.hpp"
#include "text.hpp"
#include "values.hpp"

namespace estoc::cli {
namespace {

std::optional<Block> parse_block(std::string_view option, const std::string& value) {
  if (value.empty()) return std::nullopt;
  const std::vector<std::int64_t> extents = extents_in(value);
  if (extents.size() != 2 || extents[0] == 0 || extents[1] == 0) {
    fail<UsageError>("{} is \"{}\", but it must be ROWSxCOLUMNS, such as 128x128", option, value);
  }
  return Block{extents[0], extents[1]};
}

std::optional<DType> parse_type(std::string_view option, const std::string& value, bool fp8) {
  if (value.empty()) return std::nullopt;
  std::optional<DType> type = float_type_named(value);
  for (const DType other : {DType::s32, DType::c64, DType::c128}) {
    if (lower_case(value) == name_of(other)) type = other;
  }
  if (type && is_fp8(*type) == fp8) return type;
  fail<UsageError>("{} is \"{}\", but it must be {}", option, value,
                   fp8 ? "e4m3 or e5m2" : "c128, c64, s32, f64, f32, f16 or bf16");
}

Math parse_math(const std::string& value) {
  if (lower_case(value) == "tf32") return Math::tf32;
  if (lower_case(value) == "fast") return Math::fast;
  if (value.empty() || lower_case(value) == "ieee") return Math::ieee;
  fail<UsageError>("--math is \"{}\", but it must be ieee, tf32 or fast", value);
}

/// The library checks this too, but its message cannot name the files.
void require_same_kind(const OwnedInput& left, const OwnedInput& right, const GemmArguments& arguments) {
  const DType a = left.type();
  const DType b = right.type();
  if (left.is_whole() != right.is_whole()) {
    fail("A ({}) is {} and B ({}) is {}, but both must be integers, or neither; those with scales do not count",
         arguments.a, left.description(), arguments.b, right.description());
  }
  if (left.is_whole() && !arguments.quantize.empty()) {
    fail("--quantize takes floating-point operands, but A ({}) is {}", arguments.a, name_of(a));
  }
  if ((is_complex(a) || is_complex(b)) && (arguments.verify || !arguments.quantize.empty())) {
    fail("{} takes real operands, but A ({}) is {} and B ({}) is {}", arguments.verify ? "--verify" : "--quantize",
         arguments.a, name_of(a), arguments.b, name_of(b));
  }
}

/// The narrowest type that holds both, except that a quantised operand gives the other's type, or bf16 if both are
/// quantised. Integers without scales give s32.
DType output_type_for(const OwnedInput& left, const OwnedInput& right) {
  const DType a = left.type();
  const DType b = right.type();
  const auto is_quantized = [](const OwnedInput& input) { return is_fp8(input.type()) || input.is_narrow(); };
  if (left.is_whole()) return DType::s32;
  if (is_quantized(left)) return is_quantized(right) ? DType::bf16 : b;
  if (is_quantized(right) || a == b) return a;
  const bool doubles = real_type(a) == DType::f64 || real_type(b) == DType::f64;
  if (is_complex(a) || is_complex(b)) return doubles ? DType::c128 : DType::c64;
  return doubles ? DType::f64 : DType::f32;
}

std::int64_t from_last(const Dims& shape, int position) {
  return position > shape.size() ? 1 : shape[shape.size() - position];
}

/// The library checks the extents too, but its message cannot name the files or suggest an option.
Dims product_shape(const Dims& a, const Dims& b, const GemmArguments& arguments) {
  const auto operands = [&] {
    return text("A ({}{}) is {} and B ({}{}) is {}", arguments.a, arguments.transpose_a ? ", transposed" : "",
                to_string(a), arguments.b, arguments.transpose_b ? ", transposed" : "", to_string(b));
  };
  if (from_last(a, 1) != from_last(b, 2)) {
    const char* const hint = arguments.transpose_b ? "; try without --transpose-b" : "; try --transpose-b";
    fail("{}, but B must have as many rows as A has columns{}", operands(),
         from_last(a, 1) == from_last(b, 1) ? hint : "");
  }
  Dims shape;
  for (int axis = std::max(a.size(), b.size()); axis > 2; --axis) {
    if (from_last(a, axis) != from_last(b, axis) && from_last(a, axis) != 1 && from_last(b, axis) != 1) {
      fail("{}, but their batches must be equal, or one of them 1", operands());
    }
    shape.push_back(from_last(from_last(a, axis) == 1 ? b : a, axis));
  }
  shape.push_back(from_last(a, 2));
  shape.push_back(from_last(b, 1));
  return shape;
}

/// As in NumPy, a vector's axis of extent 1 is left out of the result.
Dims stored_shape(const Dims& product, const OwnedInput& a, const OwnedInput& b) {
  Dims shape;
  for (int axis = 0; axis < product.size() - 2; ++axis) shape.push_back(product[axis]);
  if (!a.was_vector) shape.push_back(from_last(product, 2));
  if (!b.was_vector) shape.push_back(from_last(product, 1));
  return shape;
}

void verify(const Input& a, const Input& b, const View& product, Math math) {
  if (product.empty()) return write_line("verified: the product is empty");
  const std::unique_ptr<BenchDevice> device = make_bench_device(product.device());
  const Dims& shape = product.shape();
  Verdict verdict;
  for (std::int64_t batch = 0; batch < count_batches(shape) && verdict.failure.empty(); ++batch) {
    const Verifier verifier(*device, batch_at(a, shape, batch).operand(), batch_at(b, shape, batch).operand(),
                            Inputs::arbitrary, {.math = math});
    verdict.include(verifier.check(batch_at(product, shape, batch)), shape.size() > 3 ? text("part {}", batch) : "");
  }
  if (!verdict.failure.empty()) fail("the product failed verification, and was not written: {}", verdict.failure);
  if (is_integer(product.dtype())) return write_line("verified against the reference: every element is exact");
  print_line("verified against the FP64 reference: the largest error in a sum is {:.2g} of its bound",
             verdict.worst_share_of_bound);
}

}  // namespace

int run_gemm(const GemmArguments& arguments) {
  const std::optional<DType> narrow_type = parse_type("--quantize", arguments.quantize, true);
  const std::optional<DType> output_type = parse_type("--out-dtype", arguments.out_dtype, false);
  const Math math = parse_math(arguments.math);
  const std::optional<Block> block_a = parse_block("--block-a", arguments.block_a);
  const std::optional<Block> block_b = parse_block("--block-b", arguments.block_b);
  require_ending("-o", arguments.output, ".npy");
  const Device device = parse_device(arguments.device);
  claim_output(arguments.output);
  require_distinct("-o", arguments.output, {arguments.tuning});
  const TuningTable tuning = arguments.tuning.empty() ? TuningTable() : load_tuning(arguments.tuning);

  OwnedInput a = read_operand(arguments.a, block_a, arguments.config);
  OwnedInput b = read_operand(arguments.b, block_b, arguments.config);
  const auto was_read_by_config = [&](const OwnedInput& operand) {
    return std::ranges::count(operand.checkpoint_files, arguments.config) > 0;
  };
  if (!arguments.config.empty() && !was_read_by_config(a) && !was_read_by_config(b)) {
    fail("--config is {}, but neither operand is a checkpoint's quantised weight that needs one", arguments.config);
  }
  // A .npy operand may be replaced, as in `a = a @ b`. A checkpoint would lose all of its other tensors.
  require_distinct("-o", arguments.output, a.checkpoint_files);
  require_distinct("-o", arguments.output, b.checkpoint_files);
  require_same_kind(a, b, arguments);
  if (arguments.transpose_a && !a.was_vector) a = a.transposed();
  if (arguments.transpose_b || b.was_vector) b = b.transposed();
  const Dims shape = product_shape(a.values.view().shape(), b.values.view().shape(), arguments);
  a = narrow_type ? quantized(a, *narrow_type, {1, 128}, device, arguments.threads) : a.on(device);
  b = narrow_type ? quantized(b.transposed(), *narrow_type, {128, 128}, device, arguments.threads).transposed()
                  : b.on(device);

  const Input left = a.input();
  const Input right = b.input();
  const Tensor d(output_type.value_or(output_type_for(a, b)), shape, device);
  const GemmPlan plan(left.operand(), right.operand(), d.view(),
                      {.kernel = arguments.kernel, .max_threads = arguments.threads, .tuning = &tuning, .math = math});
  print_line("A is {}\nB is {}\nD is {} {}, on {}{}{}", a.description(), b.description(), to_string(shape),
             name_of(d.view().dtype()), to_string(device), d.view().empty() ? "" : " by ", plan.choice().name);
  plan.run();
  synchronize(device);
  if (arguments.verify) verify(widened(a).input(), widened(b).input(), d.view(), math);
  write_npy(arguments.output, d.on(Device::cpu()).reshaped(stored_shape(shape, a, b)));
  return 0;
}

}  // namespace estoc::cli
