// One .safetensors file, and the index that joins several into a checkpoint.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "files/file.hpp"
#include "files/tensor.hpp"

namespace estoc::cli {

enum class TensorRole { operand, scales, any };

class SafetensorsFile {
 public:
  struct Entry {
    DType type;
    Dims shape;
    std::uint64_t start;
  };

  /// Reads only the header.
  explicit SafetensorsFile(const std::string& path);

  [[nodiscard]] std::vector<std::string> names() const;
  /// Scales that are stored as U8 are e8m0.
  [[nodiscard]] Entry entry(const std::string& name, TensorRole role) const;
  [[nodiscard]] Tensor read(const std::string& name, TensorRole role) const;

 private:
  [[nodiscard]] const nlohmann::json& field(const std::string& name, const std::string& key) const;

  InputFile file_;
  nlohmann::json entries_;
  std::uint64_t data_start_ = 0;
};

/// `path` is the file that errors name.
nlohmann::json parse_json(const std::string& contents, const std::string& path);

/// The path of the file that holds each tensor.
using ShardMap = std::map<std::string, std::string>;

ShardMap read_shard_index(const std::string& path);

}  // namespace estoc::cli
