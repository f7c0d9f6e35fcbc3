#include "checkpoint/config.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "core/message.hpp"

namespace estoc::detail {
namespace {

const Setting* member_of(const Setting* object, std::string_view key) {
  if (object == nullptr) return nullptr;
  const auto found = std::ranges::find(object->members, key, &Setting::key);
  return found == object->members.end() ? nullptr : &*found;
}

/// A multimodal model may keep it with its language model's settings.
const Setting* quantization_in(const Setting* model) {
  for (const Setting* holder : {model, member_of(model, "text_config")}) {
    for (const char* key : {"quantization_config", "compression_config"}) {
      if (const Setting* found = member_of(holder, key)) return found;
    }
  }
  return nullptr;
}

}  // namespace

Config::Config(const Setting* root) : setting_(quantization_in(root)), path_("config") {
  if (setting_ == nullptr) setting_ = root;
}

bool Config::is_in(std::string_view file_name, const Setting& root) {
  return file_name != config_file_names.front() || quantization_in(&root) != nullptr ||
         member_of(&root, "quant_method") != nullptr;
}

Config Config::at(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (const Setting* found = member_of(setting_, key)) return {found, message(path_, ".", key)};
  }
  return {nullptr, message(path_, ".", *keys.begin())};
}

std::vector<Config> Config::members() const {
  std::vector<Config> all;
  if (!present()) return all;
  for (const Setting& member : setting_->members) all.push_back({&member, message(path_, ".", member.key)});
  return all;
}

std::string Config::word(std::string_view fallback) const {
  std::string lowered(present() ? std::string_view(setting_->text) : fallback);
  for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lowered;
}

std::string Config::one_of(std::initializer_list<std::string_view> choices) const {
  std::string given = word(*choices.begin());
  if (std::ranges::count(choices, given) > 0) return given;
  std::string rule = choices.size() == 1 ? "it must be" : "it must be one of";
  for (const std::string_view choice : choices) rule.append(" ").append(choice);
  refuse(rule);
}

bool Config::flag(bool fallback) const { return present() ? one_of({"true", "false"}) == "true" : fallback; }

std::int64_t Config::integer() const {
  const std::string given = word();
  const char* const end = given.data() + given.size();
  std::int64_t number = 0;
  const auto [last, error] = std::from_chars(given.data(), end, number);
  if (error != std::errc() || last != end) refuse("it must be a whole number");
  return number;
}

void Config::refuse(std::string_view rule) const {
  if (!present()) fail(path_, " is missing, but ", rule);
  const char* const nameless = setting_->members.empty() ? "empty" : "an object or a list";
  fail(path_, " is ", setting_->text.empty() ? nameless : setting_->text, ", but ", rule);
}

}  // namespace estoc::detail
