#include "files/owned_input.hpp"

#include "text.hpp"

namespace estoc::cli {

Input OwnedInput::input() const {
  if (!scales) return {values.view()};
  const auto view = [](const std::optional<Tensor>& part) { return part ? std::optional(part->view()) : std::nullopt; };
  return {values.view(),
          Scaled{values.view(), scales->view(), block, {}, view(zeros), view(tensor_scale), view(group_index)}};
}

OwnedInput OwnedInput::transposed() const {
  OwnedInput swapped = *this;
  swapped.values = values.transposed();
  swapped.block = {block[1], block[0]};
  for (std::optional<Tensor>* part : {&swapped.scales, &swapped.zeros, &swapped.tensor_scale}) {
    if (*part && (*part)->view().rank() >= 2) *part = (*part)->transposed();
  }
  return swapped;
}

OwnedInput OwnedInput::on(Device device) const {
  OwnedInput moved = *this;
  moved.values = values.on(device);
  for (std::optional<Tensor>* part : {&moved.scales, &moved.zeros, &moved.tensor_scale, &moved.group_index}) {
    if (*part) *part = (*part)->on(device);
  }
  return moved;
}

std::string OwnedInput::description() const {
  const std::string plain = text("{} {}", to_string(values.view().shape()), name_of(type()));
  if (!scales) return is_fp8(type()) ? plain + " with no scales" : plain;
  std::string others;
  if (zeros) append(others, "zero points");
  if (tensor_scale) append(others, "a tensor scale", " and ");
  if (group_index) append(others, "scattered groups", " and ");
  return text("{} in {}x{} blocks{}{}", plain, block[0], block[1], others.empty() ? "" : ", with ", others);
}

}  // namespace estoc::cli
