"""estoc in transformers. Importing this registers "estoc" as an implementation of attention and of experts."""

from transformers import AttentionInterface as _AttentionInterface
from transformers import AttentionMaskInterface as _AttentionMaskInterface
from transformers.integrations.moe import ExpertsInterface as _ExpertsInterface

from estoc.transformers import _attention, _experts, _masks
from estoc.transformers._loading import from_pretrained

__all__ = ["from_pretrained"]

_AttentionInterface.register("estoc", _attention.attention_forward)
# Without a mask function of the same name, transformers gives attention no mask at all, even for padding.
_AttentionMaskInterface.register("estoc", _masks.attention_mask)
_ExpertsInterface.register("estoc", _experts.experts_forward)
