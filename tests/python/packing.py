"""Layers in the formats of checkpoints, packed from the formats' descriptions."""

import numpy as np

from narrow import powers, random_codes

GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 32}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM", "zero_point": True}
NVFP4 = {"quant_method": "modelopt", "quant_algo": "NVFP4"}


def words(codes, bits=4, order=None):
    """Packs the last axis. Field i of a word holds code `order[i]` of its run."""
    count = 32 // bits
    padded = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % count)]).astype(np.uint32)
    runs = padded.reshape(*codes.shape[:-1], -1, count)[..., order or slice(None)]
    return (runs << np.arange(0, 32, bits, dtype=np.uint32)).sum(-1, dtype=np.uint32).view(np.int32)


def swap(array):
    return array.swapaxes(-1, -2)


class Integers:
    """Unsigned codes [..., N, K] with zero points from 1 up, in each format."""

    def __init__(self, shape=(16, 80), bits=4, group=32, scattered=False):
        grid, self.bits = (*shape[:-1], -(-shape[-1] // group)), bits
        self.codes, self.zeros = random_codes(shape, 2**bits), random_codes(grid, 2**bits - 1) + 1
        self.scales, self.groups = powers(*grid).astype(np.float16), np.arange(shape[-1], dtype=np.int32) // group
        if scattered:
            self.groups = np.random.default_rng(0).permutation(self.groups)

    def values(self):
        return (self.codes.astype(np.float32) - self.zeros[..., self.groups]) * self.scales[..., self.groups]

    def gptq(self, less=1):
        qweight, qzeros = swap(words(self.codes, self.bits)), words(swap(self.zeros - np.uint8(less)), self.bits)
        return {"qweight": qweight, "qzeros": qzeros, "scales": swap(self.scales), "g_idx": self.groups}

    def awq(self):
        qweight, qzeros = (words(swap(part), order=[0, 2, 4, 6, 1, 3, 5, 7]) for part in (self.codes, self.zeros))
        return {"qweight": qweight, "qzeros": qzeros, "scales": swap(self.scales)}

    def packed(self):
        return {
            "weight_packed": words(self.codes, self.bits),
            "weight_scale": self.scales,
            "weight_zero_point": swap(words(swap(self.zeros), self.bits)),
            "weight_shape": np.array(self.codes.shape),
        }


def compressed(form, *schemes):
    groups = {f"group_{place}": {"targets": ["Linear"], "weights": scheme} for place, scheme in enumerate(schemes)}
    return {"quant_method": "compressed-tensors", "format": form, "config_groups": groups, "transform_config": {}}


def scheme(**settings):
    usual = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32, "symmetric": False, "actorder": None}
    return usual | settings
