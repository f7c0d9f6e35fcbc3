// The function that -fsanitize=alignment makes the compiler call. The hooks of tsan.cpp cannot do its work: they are
// told only a size, so a float4, which needs 16 bytes of alignment, looks the same as two doubles, which need 8.
#include <cstdint>

#include "watch/hooks.hpp"

namespace {

// GCC and Clang lay these two out alike.
struct TypeDescriptor {
  std::uint16_t kind;
  std::uint16_t width;
  char name[1];  // It goes on past the end.
};

struct TypeMismatch {
  const char* file;
  std::uint32_t line;
  std::uint32_t column;
  const TypeDescriptor* type;
  std::uint8_t log2_alignment;
};

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void __ubsan_handle_type_mismatch_v1(void* description, void* address) {
  if (!estoc::sim::detail::hooks_are_on) return;
  const auto& mismatch = *static_cast<const TypeMismatch*>(description);
  estoc::sim::detail::watch_misaligned(mismatch.type->name, std::size_t{1} << mismatch.log2_alignment, address,
                                       __builtin_return_address(0));
}
