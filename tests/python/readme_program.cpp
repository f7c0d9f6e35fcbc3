// usage: readme_program M N K     Reads x and w as f32 from the standard input, and writes y as bf16.
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

#include <estoc/estoc.hpp>

int main(int count, char** words) {
  using estoc::DType;
  if (count != 4) return 2;
  const std::int64_t m = std::stoll(words[1]), n = std::stoll(words[2]), k = std::stoll(words[3]);
  const auto blocks = [](std::int64_t extent) { return (extent + 127) / 128; };
  std::vector<estoc::Buffer> memory;
  const auto matrix = [&](DType dtype, std::int64_t rows, std::int64_t columns) {
    memory.emplace_back(estoc::Device::cpu(), rows * columns * size_of(dtype));
    return estoc::View(memory.back().data(), dtype, {rows, columns});
  };
  const estoc::View x = matrix(DType::f32, m, k), w = matrix(DType::f32, n, k), y = matrix(DType::bf16, m, n);
  const estoc::View x_codes = matrix(DType::e4m3, m, k), x_scales = matrix(DType::f32, m, blocks(k));
  const estoc::View w_codes = matrix(DType::e4m3, n, k), w_scales = matrix(DType::f32, blocks(n), blocks(k));
  if (std::fread(x.data(), 4 * m * k, 1, stdin) != 1 || std::fread(w.data(), 4 * n * k, 1, stdin) != 1) return 1;

#include "readme_lines.inc"

  return std::fwrite(y.data(), 2 * m * n, 1, stdout) == 1 ? 0 : 1;
}
