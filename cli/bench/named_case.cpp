#include "bench/named_case.hpp"

#include <cctype>

#include "bench/formats.hpp"
#include "bench/gemm_trial.hpp"
#include "bench/moe_trial.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

OperandType type_in_shape(std::string_view name) {
  try {
    return parse_operand_type("the type in --shape", name);
  } catch (const UsageError& unknown) {
    fail<UsageError>("{}, and the formats are {}", unknown.what(), format_names());
  }
}

/// `extents` are T, E, k, H and I.
Case named_layer(std::string_view name, const std::vector<std::int64_t>& extents, std::string_view busy,
                 const Format* format, OperandType type) {
  const std::optional<std::int64_t> count = whole_number(busy);
  if (!count) {
    fail<UsageError>("--shape is \"{}\", but an expert layer is [TYPE:]TxExkxHxI:U, where U experts get any token",
                     name);
  }
  const GemmShape form = format != nullptr ? format->form : GemmShape{.type = type.type, .math = type.math};
  const MoeShape shape{extents[0], extents[1], extents[2], extents[3], extents[4], *count, form};
  if (const std::string why = shape.objection(); !why.empty()) fail<UsageError>("--shape is {}, but {}", name, why);
  if (format != nullptr) return moe_case(shape, format->name);
  return moe_case(shape, type.type == DType::e4m3 ? "fp8" : type.name());
}

}  // namespace

Case named_case(std::string_view name, OperandType type) {
  std::string_view rest = name;
  const bool has_type =
      rest.find(':') != std::string_view::npos && std::isalpha(static_cast<unsigned char>(rest[0])) != 0;
  const Format* format = nullptr;
  if (has_type) {
    const std::string_view prefix = rest.substr(0, rest.find(':'));
    format = find_format(prefix);
    if (format == nullptr) type = type_in_shape(prefix);
    rest.remove_prefix(prefix.size() + 1);
  }
  const std::size_t colon = rest.find(':');
  const bool has_order = colon != std::string_view::npos;
  std::vector<std::int64_t> extents = extents_in(rest.substr(0, colon));
  if (extents.size() == 5) return named_layer(name, extents, has_order ? rest.substr(colon + 1) : "", format, type);
  if (has_order && format != nullptr) fail<UsageError>("--shape is \"{}\", but {} takes no order", name, format->name);
  const std::string order = has_order ? lower_case(rest.substr(colon + 1)) : "nt";
  if (order.size() != 2 || order.find_first_not_of("nt") != std::string::npos) {
    fail<UsageError>("--shape is \"{}\", but the order after its extents must be nn, nt, tn or tt", name);
  }
  if (extents.size() == 3) extents.insert(extents.begin(), 1);
  if (extents.size() != 4) {
    fail<UsageError>("--shape is \"{}\", but it must be MxNxK, such as 16x4096x7168, or [TYPE:][Bx]MxNxK[:ORDER]",
                     name);
  }

  GemmShape shape{
      .m = extents[1], .n = extents[2], .k = extents[3], .type = type.type, .math = type.math, .batches = extents[0]};
  shape.a.k_major = order[0] == 'n';
  shape.b.k_major = order[1] == 't';
  if (format != nullptr) shape = format->sized(shape.m, shape.n, shape.k, shape.batches);
  if (const std::string why = shape.objection(); !why.empty()) fail<UsageError>("--shape is {}, but {}", name, why);
  if (format != nullptr) return format_case(shape, format->name);
  return has_type || has_order ? fully_named_case(shape) : gemm_case(shape);
}

Case fully_named_case(const GemmShape& shape) {
  return labelled(gemm_case(shape), std::string{shape.a.k_major ? 'n' : 't', shape.b.k_major ? 't' : 'n'});
}

}  // namespace estoc::cli
