"""The three passes of a convolution, on whole numbers, so that every result is exact."""

import itertools
import re

import numpy as np
import pytest

import estoc
from frameworks import BF16, E4M3, assert_same, whole_numbers


def passes(x, w, dy=None, stride=1, padding=0, dilation=1, groups=1):
    """y, and with `dy` also dx and dw, by one tap and one group at a time."""
    axes = x.ndim - 2
    strides, dilations = np.broadcast_to(stride, axes), np.broadcast_to(dilation, axes)
    sides = [np.broadcast_to(each, 2) for each in ([padding] * axes if np.isscalar(padding) else padding)]
    # A wide margin, cut back to the padding, serves negative padding too.
    margin = 8
    whole = np.pad(x.astype(float), [(0, 0), *[(margin, margin)] * axes, (0, 0)])
    spans = [extent + sum(pair) for extent, pair in zip(x.shape[1:-1], sides, strict=True)]
    outputs = (spans - dilations * (np.array(w.shape[1:-1]) - 1) - 1) // strides + 1
    y, d_whole, dw = np.zeros((len(x), *outputs, len(w))), np.zeros(whole.shape), np.zeros(w.shape)
    for group, *tap in itertools.product(range(groups), *map(range, w.shape[1:-1])):
        starts = margin - np.array(sides)[:, 0] + dilations * tap
        channels, filters = (slice(group * each, (group + 1) * each) for each in (w.shape[-1], len(w) // groups))
        window = slice(None), *map(slice, starts, starts + (outputs - 1) * strides + 1, strides), channels
        y[..., filters] += whole[window] @ w[(filters, *tap)].T
        if dy is not None:
            d_whole[window] += dy[..., filters] @ w[(filters, *tap)]
            dw[(filters, *tap)] = np.tensordot(dy[..., filters], whole[window], [range(axes + 1)] * 2)
    return y if dy is None else (y, d_whole[(slice(None), *[slice(margin, -margin)] * axes)], dw)


GEOMETRIES = {
    "plain": ((2, 6, 5, 3), (4, 3, 2, 3), {}),
    "one number": ((2, 7, 6, 4), (6, 3, 3, 2), {"stride": 2, "padding": 1, "groups": 2}),
    "each axis": ((1, 9, 8, 2), (3, 2, 3, 2), {"stride": (3, 1), "padding": [0, 2], "dilation": (1, 2)}),
    "pairs": ((2, 6, 7, 2), (2, 3, 3, 1), {"padding": [(0, 3), (2, -1)], "groups": 2}),
    "a pair and a number": ((2, 6, 7, 2), (2, 3, 3, 2), {"padding": ((-1, 0), np.int8(1))}),
    "one axis": ((3, 11, 4), (5, 4, 4), {"stride": 2, "padding": [(1, 2)]}),
    "three axes": ((1, 4, 5, 6, 2), (3, 2, 3, 1, 2), {"stride": (1, 2, 3), "padding": 1}),
    "no images": ((0, 5, 3), (2, 3, 3), {}),
}


@pytest.mark.parametrize("name", GEOMETRIES)
def test_each_pass(xp, name):
    x_shape, w_shape, geometry = GEOMETRIES[name]
    x, w = whole_numbers(*x_shape), whole_numbers(*w_shape)
    dy = whole_numbers(*passes(x, w, **geometry).shape, seed=1)
    y, dx, dw = passes(x, w, dy, **geometry)
    x, w, dy = map(xp.put, (x, w, dy))
    assert_same(xp.get(estoc.conv(x, w, **geometry)), y, np.float32)
    assert_same(xp.get(estoc.conv_input_gradient(dy, w, x.shape, **geometry)), dx, np.float32)
    assert_same(xp.get(estoc.conv_weight_gradient(dy, x, w.shape, **geometry)), dw, np.float32)


X, W, DY = whole_numbers(2, 6, 5, 3), whole_numbers(4, 3, 2, 3), whole_numbers(2, 4, 4, 4)
Y, DX, DW = passes(X, W, DY)


@pytest.mark.parametrize(
    ("given", "asked", "result"),
    [
        (np.float64, None, np.float64),
        (np.float16, None, np.float16),
        (BF16, None, BF16),
        (BF16, "f32", np.float32),
        (E4M3, None, BF16),
        (np.int8, None, np.int32),
    ],
)
def test_the_type_of_the_result(given, asked, result):
    assert_same(estoc.conv(X.astype(given), W.astype(given), out_dtype=asked), Y, result)


def test_the_epilogue(xp):
    c, bias = whole_numbers(4, 1, 4), whole_numbers(4)
    y = estoc.conv(xp.put(X), xp.put(W), c=xp.put(c), alpha=0.5, beta=2, bias=xp.put(bias), activation="relu")
    assert_same(xp.get(y), np.maximum(Y / 2 + 2 * c + bias, 0), np.float32)
    dx = estoc.conv_input_gradient(xp.put(DY), xp.put(W), X.shape, bias=xp.put(bias[:3]), activation="relu")
    assert_same(xp.get(dx), np.maximum(DX + bias[:3], 0), np.float32)


def test_channels_first_arrays_are_views_and_out_accumulates(strided):
    def channels_first(values):
        return strided.module.moveaxis(strided.put(np.moveaxis(values, -1, 1)), 1, -1)

    dw = channels_first(W)
    assert estoc.conv_weight_gradient(channels_first(DY), channels_first(X), W.shape, c=dw, out=dw) is dw
    assert_same(strided.get(dw), W + DW, np.float32)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("conv", (X, W), Y),
        ("conv_input_gradient", (DY, W, X.shape), DX),
        ("conv_weight_gradient", (DY, X, W.shape), DW),
    ],
)
def test_each_candidate_runs_by_name(name, arguments, expected):
    names = [each.name for each in getattr(estoc, f"{name}_candidates")(*arguments) if not each.refusal]
    assert names
    for kernel in names:
        assert_same(getattr(estoc, name)(*arguments, kernel=kernel, max_threads=1), expected, np.float32)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": [1]}, TypeError, "conv: x is [1], but it must be an array"),
        ({"x": X[0, 0]}, ValueError, "conv: x is 5x3, but it must be [N, ...space, C]"),
        ({"w": W[0]}, ValueError, "conv: w is 3x2x3, but it must be [K, ...filter, C / groups]"),
        ({"w": W.astype(np.float16)}, TypeError, "conv: w is f16, but it must have x's type"),
        ({"stride": 0}, ValueError, "conv: stride is 0, but it must be from 1 to"),
        ({"stride": 1.5}, TypeError, "conv: stride is 1.5, but it must be an integer, or one for each"),
        ({"stride": ()}, TypeError, "conv: stride is (), but it must be an integer"),
        (
            {"stride": (1, 1, 1)},
            ValueError,
            "conv: stride has 3 values, but it must have one, or one for each of the 2",
        ),
        ({"dilation": 3}, ValueError, "with dilation 3 it spans 7 along spatial axis 0"),
        ({"dilation": -(2**30)}, ValueError, "conv: dilation is -1073741824, but it must be from 1 to"),
        ({"padding": 2**40}, ValueError, "conv: padding is 1099511627776, but it must be from"),
        ({"padding": np.array(1.0)}, TypeError, "conv: padding is a numpy.ndarray, but it must be an integer"),
        ({"padding": "same"}, TypeError, "conv: padding is 'same', but it must be an integer"),
        ({"padding": [(1, 2, 3), 0]}, TypeError, "must have an integer or a (low, high) pair"),
        ({"padding": (2, 0, 1, 1)}, ValueError, "write (low, high) pairs in a list, as in [(2, 0), (1, 1)]"),
        ({"x": X[:, 0], "w": W[:, 0], "padding": (2, 0)}, ValueError, "pairs in a list, as in [(2, 0)]"),
        ({"x": X[0], "padding": (2, 0)}, ValueError, "conv: w is 4x3x2x3"),
        ({"padding_high": 1}, TypeError, "conv: there is no keyword padding_high"),
        ({"interleaved": True}, TypeError, "conv: there is no keyword interleaved"),
        ({"shape": Y.shape}, TypeError, "conv: there is no keyword shape"),
        ({"groups": 2}, ValueError, "conv: groups is 2, but it must divide the 3 channels of x"),
        ({"activation": "swiglu"}, ValueError, "a convolution takes no gated one"),
        ({"out": X}, ValueError, "conv: y is 2x6x5x3, but"),
    ],
)
def test_bad_arguments_are_named(changes, error, message):
    with pytest.raises(error, match=re.escape(message)):
        estoc.conv(**({"x": X, "w": W} | changes))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"shape": None}, TypeError, "shape is None, but it must be a tuple of integers"),
        ({"shape": W}, TypeError, "shape is a numpy.ndarray, but it must be a tuple"),
        ({"shape": (4, -3, 2, 3)}, ValueError, "shape is (4, -3, 2, 3), but no extent may be negative"),
        ({"shape": (4, 2, 2, 3)}, ValueError, "dy is 2x4x4x4, but"),
        ({"out": W[:2].copy()}, ValueError, "shape is (4, 3, 2, 3), but that of out is (2, 3, 2, 3)"),
        ({"bias": W[0, 0, 0]}, ValueError, "bias is given, but this call takes none"),
    ],
)
def test_bad_arguments_of_a_gradient_are_named(changes, error, message):
    with pytest.raises(error, match=re.escape(f"conv_weight_gradient: {message}")):
        estoc.conv_weight_gradient(**({"dy": DY, "x": X, "shape": W.shape} | changes))
