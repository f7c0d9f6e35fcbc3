// The checks that every call applies to its operands, so that all calls fail in the same words.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <estoc/detail/matrix.hpp>
#include <estoc/view.hpp>

#include "core/problem.hpp"

namespace estoc::detail {

/// A view, and what to call it in an error: "gemm: b.scales".
struct Argument {
  std::string_view call;
  std::string_view name;
  const View& view;
  std::string_view member{};
  std::int64_t item = -1;  // Its place in a list, if it is in one.

  [[nodiscard]] std::string path() const;
  [[nodiscard]] std::string subject() const;
  /// "gemm: b is 3x4". A vector is called one, since its length alone would read as a value.
  [[nodiscard]] std::string subject_and_shape() const;

  [[nodiscard]] std::int64_t batches() const { return view.rank() == 3 ? view.shape()[0] : 1; }
  [[nodiscard]] std::int64_t rows() const { return view.shape()[view.rank() - 2]; }
  [[nodiscard]] std::int64_t columns() const { return view.shape()[view.rank() - 1]; }
  [[nodiscard]] Argument part(const View& own, std::string_view path) const { return {call, name, own, path, item}; }
  [[nodiscard]] Argument scales(const Scaled& scaled) const { return part(scaled.scales, ".scales"); }

  /// Visits this argument and then, if it is the data of `scaled`, each other part of that.
  template <class Visit>
  void for_each_part(const Scaled* scaled, Visit&& visit) const {
    visit(*this);
    if (scaled == nullptr) return;
    visit(scales(*scaled));
    if (scaled->zeros) visit(part(*scaled->zeros, ".zeros"));
    if (scaled->tensor_scale) visit(part(*scaled->tensor_scale, ".tensor_scale"));
    if (scaled->group_index) visit(part(*scaled->group_index, ".group_index"));
  }
};

void require_type(const Argument& argument, std::initializer_list<DType> allowed);

/// On the device of `other`, and at an address that its elements can have.
void require_reachable(const Argument& argument, const Argument& other);

void require_matrix(const Argument& argument);

/// `axes` describes the shape, as in "[T, H]".
void require_shape(const Argument& argument, const Dims& shape, const char* axes);

/// Whether each extent is 1 or that of `to`, with the two aligned at their last axes.
bool broadcasts_to(const Dims& shape, const Dims& to);

/// The axes before a matrix's own, which are the last `matrix_axes`.
Dims batch_shape(const View& view, int matrix_axes = 2);

/// Its batch axes broadcast to those of `other`.
void require_batches_of(const Argument& argument, const Argument& other, int others_matrix_axes = 2);

/// Writable, with an element of its own for every index.
void require_output(const Argument& argument);

void require_apart(const Argument& output, const Argument& other);

/// All are on one device, and the outputs and the workspace are apart from everything else.
void require_placement(const std::vector<Argument>& inputs, std::vector<Argument> outputs,
                       std::optional<std::span<std::byte>> workspace = {});

void require_not_negative(std::string_view call, std::string_view name, int value);
/// Kernels hold such a number in f32.
void require_finite(std::string_view call, std::string_view name, double value);

template <class Options>
CallLimits checked_limits(std::string_view call, const Options& options) {
  require_not_negative(call, "max_threads", options.max_threads);
  require_not_negative(call, "max_sms", options.max_sms);
  return {options.max_threads, options.max_sms};
}

[[noreturn]] void fail_for_enumerator(std::string_view call, std::string_view name, int value, std::string_view type);

/// `last` is the enumeration's highest value, and `type` its name.
template <class Enum>
void require_enumerator(std::string_view call, std::string_view name, Enum value, Enum last, std::string_view type) {
  if (value > last) fail_for_enumerator(call, name, static_cast<int>(value), type);
}

/// The last axis is 1 from the end. A view is broadcast along an axis that it lacks or in which its extent is 1, so the
/// stride there is 0.
inline std::int64_t stride_from_end(const View& view, int from_end) {
  const int axis = view.rank() - from_end;
  return axis < 0 || view.shape()[axis] == 1 ? 0 : view.strides()[axis];
}

/// Of the last three axes.
Matrix matrix_of(const View& view);

}  // namespace estoc::detail
