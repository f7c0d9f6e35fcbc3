#pragma once

#include <string>

namespace estoc::cli {

struct GemmArguments {
  std::string a;
  std::string b;
  std::string output;
  bool transpose_a = false;
  bool transpose_b = false;
  std::string block_a;
  std::string block_b;
  std::string config;
  std::string quantize;
  std::string out_dtype;
  std::string math;
  std::string device;
  std::string kernel;
  std::string tuning;
  int threads = 0;
  bool verify = false;
};

/// `estoc gemm`: multiplies two files into a third.
int run_gemm(const GemmArguments& arguments);

}  // namespace estoc::cli
