"""Moves NumPy arrays to each framework and back, keeping their bits."""

import ml_dtypes
import numpy as np

import estoc

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


class NumPy:
    def __init__(self, module, device):
        self.module, self.device = module, device

    def put(self, values, dtype=None):
        return self.upload(np.array(values, dtype, order="C"))

    def upload(self, values):
        return values

    def get(self, array):
        """Also checks that the array is of this framework, and on this device."""
        assert type(array) is np.ndarray
        return array

    def dtype(self, dtype):
        return dtype

    def scaled(self, codes, scales, block):
        return estoc.Scaled(self.put(codes), self.put(scales), block, dtype=codes.dtype)

    def get_scaled(self, scaled):
        return self.get(scaled.data).view({"e4m3": E4M3, "e5m2": E5M2}[scaled.dtype]), self.get(scaled.scales)


class Torch(NumPy):
    def upload(self, values):
        if values.dtype.kind == "c":
            return self.module.from_numpy(values).to(self.device)
        bits = self.module.from_numpy(values.view(f"i{values.itemsize}"))
        return bits.to(self.device).view(self.dtype(values.dtype))

    def get(self, array):
        assert array.device.type == self.device
        if array.is_complex():
            return array.cpu().numpy()
        name = str(array.dtype).removeprefix("torch.")
        bits = array.view(getattr(self.module, f"int{8 * array.element_size()}"))
        return bits.cpu().numpy().view(getattr(ml_dtypes, name, name))

    def dtype(self, dtype):
        return getattr(self.module, np.dtype(dtype).name)


class CuPy(NumPy):
    def upload(self, values):
        return self.module.asarray(values.view(np.uint8) if "float8" in values.dtype.name else values)

    def get(self, array):
        assert type(array) is self.module.ndarray
        return array.get()


class Jax(NumPy):
    def upload(self, values):
        return self.module.device_put(values, self.module.devices(self.device)[0])

    def get(self, array):
        assert array.devices() == {self.module.devices(self.device)[0]}
        return np.asarray(array)


FRAMEWORKS = {"numpy": NumPy, "torch": Torch, "cupy": CuPy, "jax": Jax}


def whole_numbers(*shape, seed=0, most=3):
    """Values whose products and sums are exact in every type."""
    return np.random.default_rng([seed, *shape]).integers(-most, most + 1, shape).astype(np.float32)


def spread(scales, block, shape):
    return scales.repeat(block[0], -2).repeat(block[1], -1)[..., : shape[-2], : shape[-1]]


def exact_fp8(shape, block, seed=0):
    """Codes, scales that are powers of two, and the values that they stand for."""
    codes = whole_numbers(*shape, seed=seed)
    counts = [-(-extent // side) for extent, side in zip(shape[-2:], block, strict=True)]
    scales = 2 ** whole_numbers(*shape[:-2], *counts, seed=seed, most=2)
    return codes.astype(E4M3), scales, codes * spread(scales, block, shape)


def assert_same(actual, expected, dtype):
    assert actual.dtype == dtype
    np.testing.assert_array_equal(
        actual.astype(np.float64), np.asarray(expected).astype(dtype).astype(np.float64), strict=True
    )
