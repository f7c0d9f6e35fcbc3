"""Layers that take the same input, as q, k and v do, as one product.

They stay modules of their own, whose tensors are parts of one joined weight. During a call of their parent, the first
of them to be called multiplies by all of that weight. Each then takes its columns, unless anything that those depend on
differs from what it was; in that case it runs alone.
"""

from __future__ import annotations

import itertools
import re
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_dynamo_compiling

from estoc._native import stamp
from estoc.torch._autocast import result_dtype
from estoc.torch._eager import eager_product, is_eager
from estoc.torch._joined import JoinedWeight
from estoc.torch._layer import Layer
from estoc.torch._stamps import let_dynamo_defer, may_keep_state, stamped, unless_changed

_FAMILIES = (
    ("q_proj", "k_proj", "v_proj"),
    ("query", "key", "value"),
    ("q", "k", "v"),
    ("wq", "wk", "wv"),
    ("to_q", "to_k", "to_v"),
    ("q_lin", "k_lin", "v_lin"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
)
# Its keys come from another input than its queries, so their part of the product would be wasted.
_CROSS_ATTENTION = re.compile("cross|encoder_attn|encdec", re.IGNORECASE)


class _Waiting(NamedTuple):
    """The results that are ready, with the stamps of what they were computed from."""

    x: Tensor
    parts: list[Any]  # Each layer's, until it takes it.
    call: tuple[Any, ...]
    biases: list[bytes]
    alive: list[Any]  # The biases themselves, so that no other tensor can get the same stamp.


class Siblings:
    """The parent's hooks own it. It and the layers refer to each other weakly, so it keeps no replaced layer alive."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._members = [weakref.ref(layer) for layer in layers]
        self.joined = JoinedWeight()
        self._sizes = [layer.out_features for layer in layers]
        self._starts = [0, *itertools.accumulate(self._sizes)]
        self._may_start = False
        self._waiting: _Waiting | None = None
        self._traced: list[Any] | None = None  # Under Dynamo, just the parts, each of which is `stamped`.
        let_dynamo_defer()
        for place, layer in enumerate(layers):
            layer._siblings, layer._place = weakref.ref(self), place
            weakref.finalize(layer, self.joined.release)
        self.arrange(changed=True)

    def _layers(self) -> list[Any]:
        """None stands for one that has been freed, and then there is no joined weight."""
        return [member() for member in self._members]

    def __getstate__(self) -> dict[str, Any]:
        return {"layers": [layer for layer in self._layers() if layer is not None]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A copy that started from one of the layers has not filled that layer in yet.
        Siblings.__init__(self, [layer for layer in state["layers"] if vars(layer)])

    def arrange(self, changed: bool) -> None:
        self._waiting = None
        self.joined.follow(self._layers(), changed)

    def begin(self, parent: nn.Module, arguments: Any) -> None:
        # Gradients are left to the separate layers, since a backward pass may go through only one of them. So is all
        # of training, where checkpointing must get the same bits without gradients as with them.
        if not (parent.training or torch.is_grad_enabled()) and (not is_dynamo_compiling() or may_keep_state()):
            self._may_start, self._waiting, self._traced = True, None, None

    def end(self, parent: nn.Module, arguments: Any, result: Any) -> None:
        if not is_dynamo_compiling() or may_keep_state():
            self._may_start, self._waiting, self._traced = False, None, None

    def product(self, layer: Layer, x: Tensor) -> Tensor:
        place = layer._place
        # `DataParallel` copies a layer's attributes into its replicas.
        if self._members[place]() is not layer or type(x) is not Tensor or torch.is_grad_enabled():
            return layer._alone(x, None)
        if is_dynamo_compiling():
            return self._traced_product(layer, x) if may_keep_state() else layer._alone(x, None)
        if self._may_start:
            self._may_start = False
            if (own := self._start(layer, x)) is not None:
                return own
        elif (waiting := self._waiting) is not None and waiting.x is x and is_eager(x):
            own, waiting.parts[place] = waiting.parts[place], None
            is_same = waiting.call == _stamp_of_call(x) and waiting.biases[place] == stamp(layer._bias())
            if own is not None and is_same and self.joined.is_current(layer):
                return own
        return layer._alone(x, None)

    def _start(self, layer: Layer, x: Tensor) -> Tensor | None:
        # In inference mode, tensors do not count the writes to them.
        if torch.is_inference_mode_enabled() or not is_eager(x) or not self.joined.is_current(layer):
            return None
        biases = [each._bias() for each in self._layers()]
        bias, b, y = self._joined_bias(biases), self.joined.b, None
        if layer._eager_b() is not None and (bias is None or is_eager(x, bias)):
            y = eager_product(x, b, bias, (layer.in_features, self._starts[-1]), layer._input_block, None)
        if y is None:
            y = layer._product(x, b.T, bias, None)
        # A model may view a layer's result in any shape, so each must be contiguous, as the parts of one row are.
        # Nothing else sees `y`, so autograd need not know them as its views, which would take longer.
        split = torch.unsafe_split_with_sizes if y.numel() == self._starts[-1] else torch.split_with_sizes_copy
        parts = [*split(y, self._sizes, -1)]
        own, parts[layer._place] = parts[layer._place], None
        self._waiting = _Waiting(x, parts, _stamp_of_call(x), [*map(stamp, biases)], biases)
        return own

    def _traced_product(self, layer: Layer, x: Tensor) -> Tensor:
        """Dynamo cannot see writes, so it traces both ways. The compiler then drops the one that is not taken."""
        if self._may_start:
            self._may_start = False
            if self.joined.b is not None and self.joined.has_tensors_of(self._layers()):
                y = layer._product(
                    x, self.joined.b.T, self._joined_bias([each._bias() for each in self._layers()]), None
                )
                self._traced = [
                    stamped(y[..., self._starts[place] : self._starts[place + 1]].contiguous(), _read_by(each, x))
                    for place, each in enumerate(self._layers())
                ]
        own = layer._alone(x, None)
        if self._traced is None or self._traced[layer._place] is None:
            return own
        shared, self._traced[layer._place] = self._traced[layer._place], None
        is_alike = shared.shape == own.shape and shared.dtype == own.dtype
        return unless_changed(shared, own, _read_by(layer, x)) if is_alike else own

    def _joined_bias(self, biases: list[Tensor | None]) -> Tensor | None:
        """Biases are parameters that an optimiser or a wrapper may own, so they are joined afresh for each call."""
        for like in biases:
            if like is not None:
                pairs = zip(biases, self._sizes, strict=True)
                parts = [like.new_zeros(size) if bias is None else bias for bias, size in pairs]
                if result_dtype(like) == like.dtype:
                    return torch.cat(parts)
                # Autocast to one 16-bit type refuses to join tensors of the other.
                with torch.autocast(like.device.type, enabled=False):
                    return torch.cat(parts)
        return None


def _read_by(layer: Layer, x: Tensor) -> list[Tensor]:
    bias = layer._bias()
    return [x, *layer._buffers.values()] if bias is None else [x, bias, *layer._buffers.values()]


def _stamp_of_call(x: Tensor) -> tuple[Any, ...]:
    """A result that was queued on one stream is not ready on another."""
    stream = torch._C._cuda_getCurrentRawStream(x.get_device()) if x.is_cuda else None
    return stamp(x), stream, result_dtype(x) if _is_any_autocast_enabled() else x.dtype


def join_siblings(model: nn.Module) -> None:
    for name, parent in model.named_modules():
        if _CROSS_ATTENTION.search(f"{name} {type(parent).__name__}") or getattr(parent, "is_cross_attention", False):
            continue
        for family in _FAMILIES:
            # An adapter of PEFT's calls the layer that it wraps.
            members = [parent._modules.get(member) for member in family]
            members = [getattr(each, "base_layer", each) for each in members]
            layers = [each for each in members if isinstance(each, Layer) and _is_free(each)]
            if len(set(layers)) == len(layers) > 1:
                siblings = Siblings(layers)
                parent.register_forward_pre_hook(siblings.begin)
                parent.register_forward_hook(siblings.end, always_call=True)


def _is_free(layer: Layer) -> bool:
    return not layer.trainable and layer._group() is None


def joined_names(model: nn.Module) -> list[str]:
    """The layers that now share a product with others."""
    groups = {name: module._group() for name, module in model.named_modules() if isinstance(module, Layer)}
    return [name for name, group in groups.items() if group is not None and group.joined.b is not None]
