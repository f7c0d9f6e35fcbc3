// How a benchmark's matrices lie in memory, and how they are filled and guarded.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "bench/trial.hpp"
#include "bench_device/input.hpp"

namespace estoc::cli {

/// A block extent that stands for the whole axis.
inline constexpr std::int64_t whole = 0;
inline constexpr Block per_tensor{whole, whole};
inline constexpr Block per_row{1, whole};

struct Scaling {
  Block block{};
  Block origin{};
  DType type = DType::f32;
  bool zeros = false;         // Whether each block has a zero point, in u8.
  bool tensor_scale = false;  // Whether each matrix has a scale of its own too.

  friend bool operator==(const Scaling&, const Scaling&) = default;
};

/// A packed matrix, or a batch of them, followed by any scales, zero points and tensor scales. The scales of blocks one
/// row high are column-major, and others row-major; their pitch is a multiple of 16 bytes, as TMA and cuBLASLt need.
struct Storage {
  Dims shape;
  DType type = DType::f32;
  bool column_major = false;
  std::optional<Scaling> scaling{};

  [[nodiscard]] std::int64_t batches() const { return shape.size() == 3 ? shape[0] : 1; }
  [[nodiscard]] std::int64_t rows() const { return shape[shape.size() - 2]; }
  [[nodiscard]] std::int64_t columns() const { return shape[shape.size() - 1]; }

  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] Input at(std::byte* start, Device device) const;
};

/// Enough copies of a call's operands that calls in turn find nothing in a cache.
int copies_beyond_caches(double bytes_per_call);
/// That many on a GPU, and one on the CPU.
int copies_for(const BenchDevice& device, double bytes_per_call);

/// `first`, and then copies of it.
std::vector<Input> equal_inputs(BenchDevice& device, const Storage& storage, const Input& first, int copies);

/// Equal copies of standard normal values, quantised if there are scales.
std::vector<Input> random_inputs(BenchDevice& device, const Storage& storage, std::uint64_t seed, int copies);

using Check = std::function<Verdict(const Input& output)>;

/// An output between two guard bands.
class GuardedOutput {
 public:
  GuardedOutput(BenchDevice& device, const Storage& storage);

  [[nodiscard]] const View& view() const { return matrix_.data; }
  [[nodiscard]] const Input& matrix() const { return matrix_; }
  /// Makes `provider` poison and check this output.
  void judge(Provider& provider, const Check& check) const;

 private:
  BenchDevice* device_;
  std::size_t bytes_;
  Input matrix_;
};

std::vector<GuardedOutput> guarded_outputs(BenchDevice& device, const Storage& storage, int copies);

}  // namespace estoc::cli
