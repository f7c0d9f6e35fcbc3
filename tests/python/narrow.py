"""Weights of 4 and 8 bits whose values, and products with whole numbers, are exact in every type."""

import ml_dtypes
import numpy as np

import estoc
from frameworks import E4M3, spread, whole_numbers

E8M0 = ml_dtypes.float8_e8m0fnu
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
VALUES = {
    "u4": np.arange(16),
    "s4": np.r_[0:8, -8:0],
    "e2m1": E2M1,
    "u8": np.arange(256),
    "s8": np.r_[0:128, -128:0],
}


def random_codes(shape, count, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, count, shape).astype(np.uint8)


def paired(codes):
    """Two to a byte, the even one low."""
    even = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, codes.shape[-1] % 2)])
    return even[..., ::2] | even[..., 1::2] << 4


def unpaired(data):
    return np.stack([data & 15, data >> 4], -1).reshape(*data.shape[:-1], -1)


def powers(*shape, seed=0):
    return 2 ** whole_numbers(*shape, seed=seed, most=1)


def weight(xp, dtype, shape=(6, 64), group=16, scale_type=np.float32, zeros=False, factors=None, scattered=False):
    """A `Scaled` and its values. `factors` is the shape of its tensor scale."""
    *batch, rows, depth = shape
    grid = (*batch, rows, -(-depth // group))
    codes, scales = random_codes(shape, len(VALUES[dtype])), powers(*grid)
    if scale_type != E8M0:
        scales[..., 0] *= -1
    keywords = {"dtype": dtype, "shape": shape, "scale_dtype": np.dtype(scale_type).name}
    groups = np.arange(depth) // group
    if scattered:
        groups = np.random.default_rng(depth).permutation(groups)
        keywords["group_index"] = xp.put(groups, np.int32)
    values = VALUES[dtype][codes].astype(np.float32)
    if zeros:
        points = random_codes(grid, 16, seed=1)
        keywords["zeros"] = xp.put(points)
        values -= points[..., groups]
    values *= scales[..., groups]
    if factors is not None:
        each = np.array(powers(*factors, seed=2))
        keywords["tensor_scale"] = xp.put(each)
        values *= each.reshape(factors + (1,) * (len(shape) - len(factors)))
    data = codes.view(np.int8) if dtype == "s8" else codes if dtype == "u8" else paired(codes)
    return estoc.Scaled(xp.put(data), xp.put(scales, scale_type), (1, group), **keywords), values


FORMS = {
    "gptq": {"dtype": "u4", "zeros": True, "scale_type": np.float16, "scattered": True},
    "s4, odd": {"dtype": "s4", "shape": (6, 37), "scale_type": ml_dtypes.bfloat16},
    "mxfp4": {"dtype": "e2m1", "group": 32, "scale_type": E8M0},
    "nvfp4": {"dtype": "e2m1", "scale_type": E4M3, "factors": ()},
    "u8": {"dtype": "u8", "zeros": True, "factors": (6,)},
    "s8": {"dtype": "s8", "group": 64},
}
EXPERTS = {"dtype": "u4", "shape": (3, 6, 64), "zeros": True, "factors": (3, 6)}


def spread_over(part, block, shape):
    return spread(np.asarray(part).astype(np.float32), block, shape)
