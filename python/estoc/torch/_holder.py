"""What every module that holds quantised weights does, so that PyTorch can cast, replicate and shard it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from estoc._scaled import Scaled
from estoc.torch._adapters import warn_of_frozen_copy
from estoc.torch._sharded import viewed
from estoc.torch._wrappers import Wrapper, calling_wrapper

# For each wrapper, the types of the parameters that carry the bytes of codes and of scales. gloo cannot send FP8. FSDP
# takes only floating-point types, but sends plain bytes if it has two. Each byte is a different value in both of these,
# and f16 and bf16 hold all those values, so the cast of its mixed precision can be undone.
_CARRIERS: dict[Wrapper | None, tuple[torch.dtype, ...]] = {
    "ddp": (torch.uint8,),
    "tensor_parallel": (torch.uint8,),
    "composable": (torch.uint8, torch.uint8),
    "fsdp": (torch.float8_e4m3fnuz, torch.float8_e5m2fnuz),
}


class Holder(nn.Module):
    """Its codes and scales are buffers, whose types `to(dtype)` leaves alone.

    Only parameters are sharded, so under a distributed wrapper their bytes move into frozen ones. The state dict still
    has them in their own types.
    """

    _shared: Mapping[str, tuple[torch.dtype, torch.dtype]] = {}  # Each such tensor's own type, and its carrier's.
    _scales_ending: str  # What follows a weight's name in that of its scales.
    _was_conv1d = False  # transformers expects the weight of such a layer transposed.

    def _frozen_shapes(self) -> dict[str, tuple[int, ...]]:
        """The name of each quantised weight, with its shape in elements."""
        raise NotImplementedError

    def _scaled_from(self, name: str, part: Callable[[str], Tensor]) -> Scaled:
        """That weight, made of the tensors that `part` gives for their names in this module."""
        raise NotImplementedError

    def _part(self, name: str) -> Tensor:
        if name in self._shared:
            return self._unwrapped(name, self._parameters[name])
        # A program may have put a parameter of its own in the place of a buffer.
        return self._buffers[name] if name in self._buffers else super().__getattr__(name)

    def _dtype_of(self, name: str) -> torch.dtype:
        return self._shared[name][0] if name in self._shared else getattr(self, name).dtype

    def _unwrapped(self, name: str, carried: Tensor) -> Tensor:
        own, carrier = self._shared[name]
        return viewed(carried.detach().to(carrier), own)

    def _share(self, name: str, carrier: torch.dtype) -> None:
        tensor = self._part(name)
        self._buffers.pop(name, None)
        self._shared = {**self._shared, name: (tensor.dtype, carrier)}
        self._parameters[name] = nn.Parameter(viewed(tensor.contiguous(), carrier), requires_grad=False)

    def _share_if_wrapped(self) -> None:
        for ending, carrier in zip(("", self._scales_ending), _CARRIERS.get(calling_wrapper(), ()), strict=False):
            for name in (weight + ending for weight in self._frozen_shapes()):
                # Once FSDP holds a parameter, it must stay the same object.
                if name not in self._shared or (carrier.is_floating_point and self._shared[name][1] != carrier):
                    self._share(name, carrier)

    def _arrange(self, changed: bool = False) -> None:
        """Brings whatever is derived from the weights up to date. `changed` says that their values may be new."""

    def train(self, mode: bool = True) -> Any:
        super().train(mode)
        self._arrange()
        return self

    def named_children(self) -> Any:
        self._share_if_wrapped()
        return super().named_children()

    def named_modules(self, *arguments: Any, **keywords: Any) -> Any:
        self._share_if_wrapped()
        return super().named_modules(*arguments, **keywords)

    def __getstate__(self) -> dict[str, Any]:
        """PEFT copies each of its `modules_to_save`, and then trains whatever parameters the copy has."""
        if self._frozen_shapes() and calling_wrapper() == "modules_to_save":
            warn_of_frozen_copy()
        return dict(super().__getstate__())

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        def keeping_buffer_types(tensor: Tensor) -> Tensor:
            result = fn(tensor)
            is_buffer = any(tensor is buffer for buffer in self.buffers(recurse=False))
            return tensor.to(result.device) if is_buffer and result.dtype != tensor.dtype else result

        super()._apply(keeping_buffer_types, recurse)
        self._arrange(changed=True)
        return self

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for name in self._shared:
            destination[prefix + name] = self._part(name)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *others: Any) -> None:
        for name, (own, carrier) in self._shared.items():
            if prefix + name in state_dict:
                state_dict[prefix + name] = viewed(state_dict[prefix + name].to(own).contiguous(), carrier)
        super()._load_from_state_dict(state_dict, prefix, *others)
        self._arrange(changed=True)
