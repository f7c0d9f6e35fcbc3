// Reductions, beside CUB on a GPU and a plain read of the same memory on the CPU.
#include <algorithm>

#include <estoc/reduce.hpp>

#include "bench/plain_read.hpp"
#include "bench/storage.hpp"
#include "bench/suites.hpp"
#include "bench/sweep.hpp"
#include "text.hpp"

#ifdef ESTOC_CLI_HAS_CUB
#include "bench/cub.hpp"
#endif

namespace estoc::cli {
namespace {

/// A reduction of a packed tensor.
struct ReduceShape {
  DType type;
  Dims shape;
  Dims axes;
  Reduction reduction = Reduction::sum;

  [[nodiscard]] bool reduces(int axis) const { return std::find(axes.begin(), axes.end(), axis) != axes.end(); }
};

Fold fold_of(const ReduceShape& problem) {
  const View packed(static_cast<void*>(nullptr), problem.type, problem.shape);
  Fold fold{.type = problem.type, .reduction = problem.reduction};
  for (int axis = 0; axis < packed.rank(); ++axis) {
    (problem.reduces(axis) ? fold.reduced : fold.kept).push_back(packed.shape()[axis], packed.strides()[axis]);
  }
  constexpr std::int64_t enough_for_a_gpu = 1 << 16;
  fold.lanes = std::clamp<std::int64_t>(enough_for_a_gpu / fold.kept.size, 1, fold.reduced.size);
  return fold;
}

/// The error bound, as a share of the sum of the terms' magnitudes.
double allowed_error(const Fold& fold) {
  if (is_integer(fold.type) && fold.reduction != Reduction::mean) return 0;
  const double roundoff = fold.type == DType::f64 ? 0x1p-53 : 0x1p-24;
  const auto terms = static_cast<double>(fold.reduced.size);
  switch (fold.reduction) {
    case Reduction::sum:
    case Reduction::mean: return 16 * roundoff;
    // Terms of one sign make partial sums as large as they can be, and their errors add as a random walk.
    case Reduction::sumsq: return (16 + 4 * std::sqrt(terms)) * roundoff;
    case Reduction::prod: return 2 * terms * roundoff;
    default: return 0;
  }
}

/// Equal copies of a tensor, an output for each, and the result that they should get.
class ReduceOperands {
 public:
  ReduceOperands(BenchDevice& device, const ReduceShape& problem)
      : device_(&device), problem_(problem), fold_(fold_of(problem)) {
    const Storage input{{fold_.kept.size, fold_.reduced.size}, problem.type};
    const Storage output{{fold_.kept.size, 1}, reduced_type(problem.type, problem.reduction)};
    const auto bytes = static_cast<double>(input.bytes() + output.bytes());
    load_ = {.bytes = bytes, .copies = copies_for(device, bytes)};
    inputs_ = random_inputs(device, input, 1, load_.copies);
    outputs_ = guarded_outputs(device, output, load_.copies);
    fold_.data = x(0).data();
    fold_.scratch = device.take_array<Fold::Part>(fold_.parts());
    fold_.results = device.take_array<double>(fold_.kept.size);
    fold_.magnitudes = device.take_array<double>(fold_.kept.size);
    device.fold(fold_);
    device.wait();
  }

  [[nodiscard]] const Load& load() const { return load_; }
  [[nodiscard]] const Fold& fold() const { return fold_; }

  [[nodiscard]] View x(int copy) const {
    return {inputs_[static_cast<std::size_t>(copy)].data.data(), problem_.type, problem_.shape, device_->id()};
  }

  [[nodiscard]] View out(int copy) const {
    const View& column = outputs_[static_cast<std::size_t>(copy)].view();
    Dims shape;
    for (int axis = 0; axis < fold_.kept.count; ++axis) shape.push_back(fold_.kept.extents[axis]);
    return {column.data(), column.dtype(), shape, column.device()};
  }

  [[nodiscard]] Provider judged(const std::function<void(int)>& call) const {
    const Expectation expected{.accumulator = {.values = {fold_.results, DType::f64, 1, 0}},
                               .summing = allowed_error(fold_),
                               .partial_sum_of_norms = 1,
                               .row_norms = fold_.magnitudes};
    Provider provider{.call = call};
    outputs_.front().judge(provider, [device = device_, expected](const Input& result) {
      return compare(*device, matrix_of(result.data), expected);
    });
    return provider;
  }

 private:
  BenchDevice* device_;
  ReduceShape problem_;
  Fold fold_;
  Load load_;
  std::vector<Input> inputs_;
  std::vector<GuardedOutput> outputs_;
};

struct ReduceCall {
  ReduceOperands operands;
  Reduction reduction;
  ReduceOptions settings;

  [[nodiscard]] std::vector<Candidate> candidates() const {
    return reduce_candidates(operands.x(0), reduction, operands.out(0), settings);
  }
  [[nodiscard]] Candidate choice() const { return candidates().at(0); }
  [[nodiscard]] Provider provider() const {
    return operands.judged([*this](int copy) { reduce(operands.x(copy), reduction, operands.out(copy), settings); });
  }
  void record(TuningTable& table, double microseconds) const {
    table.record_reduce(operands.x(0), reduction, operands.out(0), settings, microseconds);
  }
};

bool suits_cub(const ReduceShape& problem) {
  return problem.reduction == Reduction::sum && (problem.type == DType::f32 || problem.type == DType::bf16) &&
         problem.axes == Dims{problem.shape.size() - 1};
}

#ifdef ESTOC_CLI_HAS_CUB
Provider with_cub(BenchDevice& device, const ReduceOperands& operands) {
  const auto sum = [operands, stream = static_cast<cudaStream_t>(device.stream())](int copy, void* scratch,
                                                                                   std::size_t bytes) {
    const Fold& fold = operands.fold();
    const RowSums problem{operands.x(copy).data(), operands.out(copy).data(), fold.type,
                          static_cast<int>(fold.kept.size), static_cast<int>(fold.reduced.size)};
    const cudaError_t status = cub_sum(scratch, bytes, problem, stream);
    if (status != cudaSuccess) fail("it failed with {}", cudaGetErrorName(status));
    return bytes;
  };
  const std::size_t bytes = sum(0, nullptr, 0);
  Provider provider = operands.judged([=, scratch = device.take(bytes)](int copy) { sum(copy, scratch, bytes); });
  provider.kernel =
      operands.fold().kept.size == 1 && operands.fold().type == DType::f32 ? "DeviceReduce" : "DeviceSegmentedReduce";
  return provider;
}
#else
Provider with_cub(BenchDevice& /*device*/, const ReduceOperands& /*operands*/) {
  fail("this estoc was built without CUB");
}
#endif

Provider with_plain_read(const ReduceOperands& operands, int threads) {
  const Fold& fold = operands.fold();
  const std::span words(
      static_cast<const std::uint64_t*>(fold.data),
      static_cast<std::size_t>(fold.kept.size * fold.reduced.size * size_of(fold.type)) / sizeof(std::uint64_t));
  return {.call = [=](int /*copy*/) { read_in_threads(words, threads); }};
}

Trial reduce_trial(BenchDevice& device, const ReduceShape& problem, const ProviderOptions& asked) {
  const ReduceOperands operands(device, problem);
  const ReduceCall call{
      operands, problem.reduction, {.axes = problem.axes, .stream = device.stream(), .max_threads = asked.threads}};
  Trial trial{.load = operands.load()};
  trial.add("estoc", Role::estoc, [&] { return as_planned(call); });
  add_tuned(trial, call, asked);
  if (!device.on_gpu()) {
    const int threads = asked.threads == 0 ? cpu_info().threads : asked.threads;
    trial.add("plain-read", Role::variant, [&] { return with_plain_read(operands, threads); });
  } else if (asked.peers != nullptr && suits_cub(problem)) {
    trial.add("cub", Role::peer, [&] { return with_cub(device, operands); });
  }
  add_sweep(trial, call, asked);
  return trial;
}

/// Named "type:shape:axes", and then the operator unless it is the sum.
Case reduce_case(const ReduceShape& problem) {
  std::string axes;
  for (const std::int64_t axis : problem.axes) append(axes, std::to_string(axis), "+");
  return labelled({.name = text("{}:{}", to_string(problem.shape), axes),
                   .type = name_of(problem.type),
                   .prepare = [=](BenchDevice& device,
                                  const ProviderOptions& asked) { return reduce_trial(device, problem, asked); }},
                  problem.reduction == Reduction::sum ? "" : name_of(problem.reduction));
}

}  // namespace

std::vector<Case> sum_cases(std::int64_t side) {
  const std::int64_t square = side * side;
  const std::int64_t all = square * square;
  std::vector<Case> cases{reduce_case({DType::f32, {all}, {0}})};
  for (const DType type : {DType::f32, DType::bf16}) {
    for (const Dims& matrix : {Dims{square, square}, Dims{all / 16, 16}, Dims{16, all / 16}}) {
      for (const int axis : {1, 0}) cases.push_back(reduce_case({type, matrix, {axis}}));
    }
    cases.push_back(reduce_case({type, {side / 2, 2 * side, side, side}, {0, 2, 3}}));
    cases.push_back(reduce_case({type, {side / 2, side, side, 2 * side}, {1, 2}}));
  }
  return cases;
}

std::vector<Case> other_reduction_cases(std::int64_t side) {
  const Dims matrix{2 * side, side};
  const Dims odd{2 * side - 1, side + 1};
  std::vector<Case> cases;
  for (const int axis : {1, 0}) {
    for (const DType type : {DType::f64, DType::f16, DType::e4m3, DType::s8, DType::s32}) {
      cases.push_back(reduce_case({type, matrix, {axis}}));
    }
    cases.push_back(reduce_case({DType::bf16, odd, {axis}}));
    cases.push_back(reduce_case({DType::f32, matrix, {axis}, Reduction::max}));
    cases.push_back(reduce_case({DType::bf16, matrix, {axis}, Reduction::argmax}));
  }
  for (const Reduction reduction : {Reduction::mean, Reduction::absmax, Reduction::sumsq}) {
    cases.push_back(reduce_case({DType::bf16, matrix, {1}, reduction}));
  }
  cases.push_back(reduce_case({DType::f32, matrix, {0, 1}, Reduction::argmin}));
  cases.push_back(reduce_case({DType::f32, {8, side * side / 4}, {0}, Reduction::prod}));
  return cases;
}

std::vector<Case> cpu_sum_cases(std::int64_t side) {
  return {reduce_case({DType::f32, {side, side}, {0}}), reduce_case({DType::f32, {side, side}, {1}})};
}

}  // namespace estoc::cli
