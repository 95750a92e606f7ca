"""Convolution by im2col, and pooling. Both work on a view of all windows, in 1-D or 2-D."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastml.reference.nn.activations import activate, through
from fastml.reference.nn.layers import Result, Site, as_rows


def convolve(axes: int, layer: Any, site: Site, x: np.ndarray) -> Result:
    weight, images = site.weights["weight"], x.reshape(*x.shape[: axes + 1], -1)
    extent, size = np.array(images.shape[1:-1]), weight.shape[:axes]
    stride = np.broadcast_to(layer.stride, axes)
    if layer.padding == "same":
        zeros = np.maximum((extent - 1) // stride * stride + size - extent, 0)
    else:
        zeros = 2 * np.broadcast_to(0 if layer.padding == "valid" else layer.padding, axes)
    padded = np.pad(images, [(0, 0), *((z // 2, z - z // 2) for z in zeros), (0, 0)])

    windows = _windows(padded, size, stride)
    patches, bank = windows.reshape(-1, weight[..., 0].size), as_rows(weight)
    z = patches @ bank + site.weights["bias"]
    y = activate(layer.activation, z)

    def backward(g: np.ndarray) -> np.ndarray | None:
        g = through(layer.activation, y, as_rows(g), z)
        site.gradients.update(weight=(patches.T @ g).reshape(weight.shape), bias=g.sum(axis=0))
        if site.first:
            return None
        total = _add_windows(padded, size, stride, (g @ bank.T).reshape(windows.shape))
        inside = (slice(z // 2, z // 2 + n) for z, n in zip(zeros, extent, strict=True))
        return total[:, *inside].reshape(x.shape)

    return y.reshape(*windows.shape[: axes + 1], -1), backward


def pool(axes: int, pick: Callable | None, layer: Any, site: Site, x: np.ndarray) -> Result:
    """`pick` is argmax or argmin, or None for the average."""
    images, size = x.reshape(*x.shape[: axes + 1], -1), tuple(np.broadcast_to(layer.size, axes))
    stride = np.broadcast_to(layer.stride or size, axes)
    windows = _windows(images, size, stride)
    slots = windows.reshape(*windows.shape[: axes + 1], -1, windows.shape[-1])
    if pick is None:
        shares = np.full((slots.shape[-2], 1), 1 / slots.shape[-2], x.dtype)
    else:
        shares = pick(slots, axis=-2, keepdims=True) == np.arange(slots.shape[-2])[:, None]

    def backward(g: np.ndarray) -> np.ndarray:
        parts = (shares * g[..., None, :]).reshape(windows.shape)
        return _add_windows(images, size, stride, parts).reshape(x.shape)

    return (shares * slots).sum(axis=-2), backward


def global_pool(pick: Callable | None, layer: Any, site: Site, x: np.ndarray) -> Result:
    """`pick` is argmax, or None for the average."""
    rows = as_rows(x)
    lengths = np.full(len(x), len(rows) // len(x)) if site.lengths is None else site.lengths
    starts, shares = np.cumsum(lengths) - lengths, np.zeros_like(rows)
    for start, length in zip(starts, lengths, strict=True):
        if pick is None:
            shares[start : start + length] = 1 / length
        else:
            shares[start + pick(rows[start : start + length], axis=0), np.arange(x.shape[-1])] = 1
    y = np.add.reduceat(shares * rows, starts)
    return y, lambda g: (shares * g.repeat(lengths, axis=0)).reshape(x.shape)


def _windows(images: np.ndarray, size: Any, stride: np.ndarray) -> np.ndarray:
    """A view shaped (samples, *positions, *size, channels)."""
    axes: Any = tuple(range(1, len(size) + 1))
    view = sliding_window_view(images, size, axes, writeable=images.flags.writeable)
    return np.moveaxis(view[:, *(slice(None, None, step) for step in stride)], len(size) + 1, -1)


def _add_windows(like: np.ndarray, size: Any, stride: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """The transpose of `_windows`: each pixel gets the sum of its parts."""
    total = np.zeros_like(like)
    windows = _windows(total, size, stride)
    for slot in np.ndindex(*size):
        windows[..., *slot, :] += parts[..., *slot, :]
    return total


LAYERS = {
    "Conv1D": partial(convolve, 1),
    "Conv2D": partial(convolve, 2),
    "MaxPool1D": partial(pool, 1, np.argmax),
    "MaxPool2D": partial(pool, 2, np.argmax),
    "MinPool1D": partial(pool, 1, np.argmin),
    "MinPool2D": partial(pool, 2, np.argmin),
    "AvgPool1D": partial(pool, 1, None),
    "AvgPool2D": partial(pool, 2, None),
    "GlobalAvgPool": partial(global_pool, None),
    "GlobalMaxPool": partial(global_pool, np.argmax),
}
