#include "bench/named_conv.hpp"

#include <algorithm>
#include <cctype>

#include "bench/conv_operands.hpp"
#include "bench/sampled_case.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

/// R, S and G in "r3s1" or "r3s1g32"; none for any other text.
std::vector<std::int64_t> filter_numbers(std::string part) {
  if (!pattern("^r[0-9]+s[0-9]+(g[0-9]+)?$")(part)) return {};
  if (part.find('g') == std::string::npos) part += "g1";
  std::ranges::replace_if(
      part, [](char letter) { return letter == 's' || letter == 'g'; }, 'x');
  return extents_in(part.substr(1));
}

}  // namespace

bool names_conv(std::string_view name) { return pattern(":(r[0-9]|(fprop|dgrad|wgrad)$)")(std::string(name)); }

ConvShape named_conv_shape(std::string_view name, OperandType type) {
  std::vector<std::string> parts = lower_case_parts(name, ':');
  if (std::isalpha(static_cast<unsigned char>(parts[0][0])) != 0) {
    type = parse_operand_type("the type in --shape", parts[0]);
    parts.erase(parts.begin());
  }
  const bool complete = parts.size() == 4;
  parts.resize(4);
  const std::vector<std::int64_t> extents = extents_in(parts[0]);
  const std::optional<std::int64_t> filters = whole_number(parts[1]);
  const std::vector<std::int64_t> filter = filter_numbers(parts[2]);
  if (!complete || extents.size() < 3 || extents.size() > 5 || !filters || filter.empty()) {
    fail<UsageError>(
        "--shape is \"{}\", but a convolution is [TYPE:]Nx[[Dx]Hx]WxC:K:rRsS[gG]:PASS, such as "
        "8x56x56x64:64:r3s1:fprop",
        name);
  }
  const auto* const pass = std::ranges::find(conv_pass_names, parts[3]);
  if (pass == conv_pass_names.end())
    fail<UsageError>("--shape is \"{}\", but its pass must be fprop, dgrad or wgrad", name);

  ConvShape shape{.filters = *filters,
                  .side = filter[0],
                  .stride = filter[1],
                  .groups = filter[2],
                  .pass = static_cast<ConvPass>(pass - conv_pass_names.begin()),
                  .type = type};
  for (const std::int64_t extent : extents) shape.x.push_back(extent);
  if (const std::string why = shape.objection(); !why.empty()) fail<UsageError>("--shape is {}, but {}", name, why);
  return shape;
}

Case named_conv(std::string_view name, OperandType type) {
  const ConvShape shape = named_conv_shape(name, type);
  return sampled_case<ConvOperands>(shape, lower_case(name), shape.type.name());
}

}  // namespace estoc::cli
