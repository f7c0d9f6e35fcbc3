// Attention as --shape and the suites spell it: [TYPE:]BxLxH/Hkvxd/dv[:LABEL...], or a serving mix's name in place of
// the extents.
#pragma once

#include <string_view>

#include "bench/attention_shape.hpp"
#include "bench/cases.hpp"

namespace estoc::cli {

/// Whether a name is meant as attention's, even if it is misspelt.
bool names_attention(std::string_view name);

/// `type` and `pass` serve if the name does not give them. It throws `UsageError` for a name that cannot be measured.
AttentionShape named_attention_shape(std::string_view name, OperandType type = {DType::bf16},
                                     AttentionPass pass = AttentionPass::forward);

/// Its name is the one given, in lower case.
Case named_attention(std::string_view name, OperandType type, AttentionPass pass = AttentionPass::forward);

}  // namespace estoc::cli
