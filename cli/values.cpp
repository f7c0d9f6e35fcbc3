#include "values.hpp"

#include <regex.h>

#include <array>
#include <charconv>
#include <limits>
#include <memory>
#include <utility>

#include <estoc/manifest.hpp>

#include "text.hpp"

namespace estoc::cli {

std::optional<std::int64_t> whole_number(std::string_view digits) {
  if (digits.empty() || digits.front() == '-') return std::nullopt;
  std::int64_t value = 0;
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

std::vector<std::int64_t> extents_in(std::string_view shape) {
  std::vector<std::int64_t> extents;
  for (std::size_t end = 0; end != std::string_view::npos; shape.remove_prefix(end + 1)) {
    end = shape.find_first_of("xX");
    const std::optional<std::int64_t> extent = whole_number(trimmed(shape.substr(0, end)));
    if (!extent) return {};
    extents.push_back(*extent);
  }
  return extents;
}

std::vector<std::string> lower_case_parts(std::string_view words, char separator) {
  std::vector<std::string> parts;
  for (std::size_t end = 0; end != std::string_view::npos; words.remove_prefix(end + 1)) {
    end = words.find(separator);
    parts.push_back(lower_case(words.substr(0, end)));
  }
  return parts;
}

std::optional<DType> float_type_named(std::string_view name) {
  constexpr std::array<std::pair<DType, std::array<std::string_view, 2>>, 6> aliases{{
      {DType::f64, {"fp64", "float64"}},
      {DType::f32, {"fp32", "float32"}},
      {DType::f16, {"fp16", "float16"}},
      {DType::bf16, {"bfloat16", "bfloat"}},
      {DType::e4m3, {"fp8", "float8_e4m3fn"}},
      {DType::e5m2, {"bf8", "float8_e5m2"}},
  }};
  const std::string word = lower_case(name);
  for (const auto& [type, others] : aliases) {
    if (word == name_of(type) || word == others[0] || word == others[1]) return type;
  }
  return std::nullopt;
}

OperandType parse_operand_type(std::string_view option, std::string_view name) {
  if (const auto type = float_type_named(name)) return {*type};
  const std::string word = lower_case(name);
  if (word == "tf32") return {DType::f32, Math::tf32};
  if (word == "s8" || word == "int8") return {DType::s8};
  if (word == "u8" || word == "uint8") return {DType::u8};
  fail<UsageError>("{} is \"{}\", but the types are f64, f32, tf32, f16, bf16, e4m3, e5m2, s8 and u8", option, name);
}

namespace {

Device default_device() {
  if (gpu_count() == 0) return Device::cpu();
  if (has_kernels_for(Device::cuda())) return Device::cuda();
  complain(
      text("cuda:0 is sm_{}, but the GPU kernels need sm_80, so this runs on the CPU", gpu_info().compute_capability));
  return Device::cpu();
}

}  // namespace

Device parse_device(std::string_view name) {
  if (name.empty()) {
    static const Device usual = default_device();  // So that its note appears once.
    return usual;
  }
  if (name == "cpu") return Device::cpu();
  std::optional<std::int64_t> index;
  if (name == "cuda") index = 0;
  if (name.starts_with("cuda:")) index = whole_number(name.substr(name.find(':') + 1));
  if (!index || *index > std::numeric_limits<int>::max()) {
    fail<UsageError>("--device is \"{}\", but it must be cpu, cuda or cuda:N", name);
  }
  const Device device = Device::cuda(static_cast<int>(*index));
  gpu_info(device.index);  // Says why if there is no such GPU.
  return device;
}

Pattern parse_pattern(std::string_view option, const std::string& expression) {
  auto storage = std::make_unique<regex_t>();
  if (const int error = regcomp(storage.get(), expression.c_str(), REG_EXTENDED | REG_ICASE | REG_NOSUB); error != 0) {
    std::array<char, 128> reason{};
    regerror(error, storage.get(), reason.data(), reason.size());
    fail<UsageError>("{} is \"{}\", which is not a regular expression: {}", option, expression,
                     std::string(reason.data()));
  }
  const std::shared_ptr<regex_t> compiled(storage.release(), [](regex_t* done) {
    regfree(done);
    delete done;
  });
  return
      [compiled](const std::string& subject) { return regexec(compiled.get(), subject.c_str(), 0, nullptr, 0) == 0; };
}

}  // namespace estoc::cli
