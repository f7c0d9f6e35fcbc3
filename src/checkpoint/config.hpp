// A checkpoint's `quantization_config`. Each caller fills the tree from its own form of JSON.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace estoc::detail {

/// A JSON value. Members that are null are left out.
struct Setting {
  /// No producer nests its settings as deeply, so callers leave out what lies below.
  static constexpr int max_depth = 12;

  std::string key;                 ///< In a list, the item's position.
  std::string text{};              ///< A string, a number, "true" or "false". Empty for an object or a list.
  std::vector<Setting> members{};  ///< Of an object or a list.
};

/// Where a checkpoint's folder may hold its config: a model's own, and then those of AutoGPTQ, AutoAWQ and ModelOpt.
inline constexpr std::array<std::string_view, 4> config_file_names{"config.json", "quantize_config.json",
                                                                   "quant_config.json", "hf_quant_config.json"};

/// One object of a config, which may be absent. Errors give the path to the setting at fault.
class Config {
 public:
  /// Takes a `quantization_config`, or a model's whole config, or ModelOpt's hf_quant_config.json. Null is no config.
  explicit Config(const Setting* root);

  /// Whether such a file says how the checkpoint is quantised. A model's own need not.
  static bool is_in(std::string_view file_name, const Setting& root);

  [[nodiscard]] bool present() const { return setting_ != nullptr; }
  /// The first of these members that is there, since producers spell some settings in several ways.
  [[nodiscard]] Config at(std::initializer_list<std::string_view> keys) const;
  [[nodiscard]] Config at(std::string_view key) const { return at({key}); }
  [[nodiscard]] std::vector<Config> members() const;

  /// In lower case.
  [[nodiscard]] std::string word(std::string_view fallback = "") const;
  /// Refuses any other word. An absent setting is the first choice.
  std::string one_of(std::initializer_list<std::string_view> choices) const;
  [[nodiscard]] bool flag(bool fallback) const;
  /// Refuses an absent setting too.
  [[nodiscard]] std::int64_t integer() const;

  [[nodiscard]] const std::string& path() const { return path_; }
  /// Throws "config.bits is 3, but " and the rule.
  [[noreturn]] void refuse(std::string_view rule) const;

 private:
  Config(const Setting* setting, std::string path) : setting_(setting), path_(std::move(path)) {}

  const Setting* setting_;
  std::string path_;
};

}  // namespace estoc::detail
