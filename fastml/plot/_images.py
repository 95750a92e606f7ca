"""A convolution's filters, and the maps that it makes of a sample."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from fastml import nn
from fastml.plot._axes import axes_or_new, fitted


def filters(model: Any, *, layer: int | None = None, ax: Axes | None = None) -> Axes:
    """The filters of the convolution at position `layer`, by default the first.

    Red is positive and blue negative. With several input channels, each filter has a row, and each
    channel a column.
    """
    network, layer = _convolution(model, layer)
    weight = network.get_weights()[f"{layer}.weight"]
    *size, channels, count = weight.shape
    tiles = weight.reshape(-1, size[-1], channels, count).transpose(3, 2, 0, 1)
    limit, ax = np.abs(weight).max() or 1, axes_or_new(ax)
    mosaic = _mosaic(tiles.reshape(-1, *tiles.shape[2:]), channels if channels > 1 else None)
    ax.imshow(mosaic, cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")
    return _framed(ax, f"filters of layer {layer}")


def feature_maps(
    model: Any, sample: ArrayLike, *, layer: int | None = None, ax: Axes | None = None
) -> Axes:
    """Each channel of what the convolution at `layer`, by default the first, makes of one sample.

    The sample is as the network takes it, after any earlier steps of a pipeline.
    """
    network, layer = _convolution(model, layer)
    sample = np.asarray(sample)
    batch = sample if sample.shape[1:] == network.input_shape else sample[None]
    maps = network.forward(batch, until=layer + 1)
    if len(maps) != 1:
        raise ValueError(f"feature_maps takes one sample, but there are {len(maps)}.")
    maps, ax = np.moveaxis(maps[0], -1, 0), axes_or_new(ax)
    if maps.ndim == 2:  # a signal: one row for each channel
        ax.imshow(maps, aspect="auto", interpolation="nearest")
        ax.set(title=f"maps of layer {layer}", xlabel="step", ylabel="channel")
        return ax
    ax.imshow(_mosaic(maps, None), interpolation="nearest")
    return _framed(ax, f"maps of layer {layer}")


def _convolution(model: Any, layer: int | None) -> tuple[nn.Network, int]:
    network = model if isinstance(model, nn.Network) else fitted(model, "network_")
    found = [
        at for at, kind in enumerate(network.layers) if isinstance(kind, nn.Conv1D | nn.Conv2D)
    ]
    if not found:
        raise ValueError("The network has no convolution to draw.")
    if layer is not None and layer not in found:
        raise ValueError(f"Layer {layer} is no convolution; those are at {found}.")
    return network, found[0] if layer is None else layer


def _mosaic(tiles: np.ndarray, columns: int | None) -> np.ndarray:
    """(count, height, width) as one image, with blank pixels between the tiles."""
    count, height, width = tiles.shape
    columns = columns or min(count, math.ceil(math.sqrt(1.5 * count * (height + 1) / (width + 1))))
    rows = math.ceil(count / columns)
    padded = np.pad(tiles, [(0, rows * columns - count), (0, 1), (0, 1)], constant_values=np.nan)
    return np.block([list(row) for row in np.split(padded, rows)])[:-1, :-1]


def _framed(ax: Axes, title: str) -> Axes:
    ax.set_title(title)
    ax.set_axis_off()
    return ax
