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
    size, stride = weight.shape[:axes], np.broadcast_to(layer.stride, axes)
    padded, inside = _pad(images, size, stride, layer.padding)
    windows = _windows(padded, size, stride)
    channels = _cut(windows.shape[-1], layer.groups)
    filters = _cut(weight.shape[-1], layer.groups)
    patches = [windows[..., own].reshape(-1, weight[..., 0].size) for own in channels]
    banks = [as_rows(weight)[:, own] for own in filters]
    z = np.hstack([*map(np.matmul, patches, banks)]) + site.weights.get("bias", 0)
    y = activate(layer.activation, z)

    def backward(g: np.ndarray) -> np.ndarray | None:
        g = through(layer.activation, y, as_rows(g), z)
        by_bank = [rows.T @ g[:, own] for rows, own in zip(patches, filters, strict=True)]
        site.gradients["weight"] = np.hstack(by_bank).reshape(weight.shape)
        if layer.bias:
            site.gradients["bias"] = g.sum(axis=0)
        if site.first:
            return None
        parts = [g[:, own] @ bank.T for bank, own in zip(banks, filters, strict=True)]
        joined = np.concatenate([part.reshape(*windows.shape[:-1], -1) for part in parts], -1)
        return _add_windows(padded, size, stride, joined)[inside].reshape(x.shape)

    return y.reshape(*windows.shape[: axes + 1], -1), backward


def pool(axes: int, sign: int, layer: Any, site: Site, x: np.ndarray) -> Result:
    """`sign` is 1 for the maximum, -1 for the minimum and 0 for the average."""
    images, size = x.reshape(*x.shape[: axes + 1], -1), tuple(np.broadcast_to(layer.size, axes))
    stride = np.broadcast_to(layer.stride or size, axes)
    padded, inside = _pad(images, size, stride, layer.padding)
    windows = _windows(padded, size, stride)
    slots = windows.reshape(*windows.shape[: axes + 1], -1, windows.shape[-1])
    present = _pad(np.ones_like(images[:1, ..., :1]), size, stride, layer.padding)[0]
    present = _windows(present, size, stride).reshape(1, *slots.shape[1:-1], 1)
    if sign:
        winners = np.where(present, sign * slots, -np.inf).argmax(axis=-2, keepdims=True)
        shares = winners == np.arange(slots.shape[-2])[:, None]
    else:
        counted = present if layer.padding == "same" else np.ones_like(present)
        shares = present / counted.sum(axis=-2, keepdims=True)

    def backward(g: np.ndarray) -> np.ndarray:
        parts = (shares * g[..., None, :]).reshape(windows.shape)
        return _add_windows(padded, size, stride, parts)[inside].reshape(x.shape)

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


def _pad(images: np.ndarray, size: Any, stride: np.ndarray, padding: Any) -> tuple[np.ndarray, Any]:
    """With zeros around them, and the index that takes those away."""
    extent = np.array(images.shape[1:-1])
    if padding == "same":
        zeros = np.maximum((extent - 1) // stride * stride + size - extent, 0)
    else:
        zeros = 2 * np.broadcast_to(0 if padding == "valid" else padding, len(extent))
    inside = (slice(z // 2, z // 2 + n) for z, n in zip(zeros, extent, strict=True))
    padded = np.pad(images, [(0, 0), *((z // 2, z - z // 2) for z in zeros), (0, 0)])
    return padded, (slice(None), *inside)


def _cut(count: int, groups: int) -> list[slice]:
    return [slice(start, start + count // groups) for start in range(0, count, count // groups)]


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
    "MaxPool1D": partial(pool, 1, 1),
    "MaxPool2D": partial(pool, 2, 1),
    "MinPool1D": partial(pool, 1, -1),
    "MinPool2D": partial(pool, 2, -1),
    "AvgPool1D": partial(pool, 1, 0),
    "AvgPool2D": partial(pool, 2, 0),
    "GlobalAvgPool": partial(global_pool, None),
    "GlobalMaxPool": partial(global_pool, np.argmax),
}
