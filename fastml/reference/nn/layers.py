"""The dense, elementwise, normalising and reshaping layers.

A layer is a function of its description, its `Site` and a batch. It returns its output and its
backward pass: a function that takes the output's gradient, stores the weights' gradients in the
site, and returns the input's gradient.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml.reference import streams
from fastml.reference.nn.activations import activate, through

Result = tuple[np.ndarray, Callable[[np.ndarray], Any]]


class Site(NamedTuple):
    """One layer's part in one step."""

    weights: dict[str, np.ndarray]
    gradients: dict[str, np.ndarray]
    training: bool
    step: int  # how many came before
    step_key: np.ndarray
    path: str  # its position, after those of the layers around it
    first: bool  # nothing needs its input's gradient
    used: dict[str, np.ndarray]  # for a table, the only rows that this step may update
    lengths: np.ndarray | None  # if the input's rows are the steps of sequences, end to end
    prompts: Sequence[np.ndarray]  # each sample's tokens for a decoder
    memories: list[tuple[np.ndarray, np.ndarray]]  # each sample's encoding, and its gradient
    link: str | None = None  # if it ends the network: the activation that the loss applies itself
    pretrained: bool = False
    thawed: bool = False  # Frozen has no effect here

    @property
    def key(self) -> np.ndarray:
        """Of its random stream."""
        nested = not self.path.isdecimal()
        number = 2**32 + zlib.crc32(self.path.encode()) if nested else int(self.path)
        return streams.draw(self.step_key, number)


def as_rows(x: np.ndarray) -> np.ndarray:
    return x.reshape(-1, x.shape[-1])


def dense(layer: Any, site: Site, x: np.ndarray) -> Result:
    weight, rows = site.weights["weight"], as_rows(x)
    z = rows @ weight + site.weights["bias"]
    y = activate(layer.activation, z)

    def backward(g: np.ndarray) -> np.ndarray | None:
        g = through(layer.activation, y, as_rows(g), z)
        site.gradients.update(weight=rows.T @ g, bias=g.sum(axis=0))
        return None if site.first else (g @ weight.T).reshape(x.shape)

    return y.reshape(*x.shape[:-1], -1), backward


def activation(layer: Any, site: Site, x: np.ndarray) -> Result:
    y = activate(layer.name, x)
    return y, lambda g: through(layer.name, y, g, x)


def dropout(layer: Any, site: Site, x: np.ndarray) -> Result:
    if not site.training:
        return x, lambda g: g
    draws = streams.draw32(_row_keys(site, x)[:, None], np.arange(x.shape[-1]))
    kept = draws.reshape(x.shape) >= int(layer.rate * 2**32)
    mask = kept * x.dtype.type(1 / (1 - layer.rate))
    return x * mask, lambda g: g * mask


def gaussian_noise(layer: Any, site: Site, x: np.ndarray) -> Result:
    if site.training:
        noise = layer.std * streams.normal(_row_keys(site, x), x.shape[-1])
        x = (x + noise.reshape(x.shape)).astype(x.dtype)
    return x, lambda g: g


def batch_norm(layer: Any, site: Site, x: np.ndarray) -> Result:
    weights, rows = site.weights, as_rows(x)
    mean, variance = weights["running_mean"], weights["running_variance"]
    if site.training:
        running_mean, running_variance = mean, variance
        mean, variance = rows.mean(axis=0), rows.var(axis=0)
        unbiased = variance * len(rows) / max(len(rows) - 1, 1)
        # At first it is a plain mean, unless there are statistics to start from.
        momentum = layer.momentum if site.pretrained else max(layer.momentum, 1 / (site.step + 1))
        running_mean += momentum * (mean - running_mean)
        running_variance += momentum * (unbiased - running_variance)
    std = np.sqrt(variance + layer.epsilon)
    z = (rows - mean) / std

    def backward(g: np.ndarray) -> np.ndarray:
        g = as_rows(g)
        site.gradients.update(weight=(g * z).sum(axis=0), bias=g.sum(axis=0))
        if site.training:  # the statistics move with each row, which takes two terms away
            g = g - g.mean(axis=0) - z * (g * z).mean(axis=0)
        return (g * weights["weight"] / std).reshape(x.shape)

    return (z * weights["weight"] + weights["bias"]).reshape(x.shape), backward


def layer_norm(layer: Any, site: Site, x: np.ndarray) -> Result:
    weight, std = site.weights["weight"], np.sqrt(x.var(axis=-1, keepdims=True) + layer.epsilon)
    z = (x - x.mean(axis=-1, keepdims=True)) / std

    def backward(g: np.ndarray) -> np.ndarray:
        site.gradients.update(weight=as_rows(g * z).sum(axis=0), bias=as_rows(g).sum(axis=0))
        g = g * weight
        return (g - g.mean(axis=-1, keepdims=True) - z * (g * z).mean(axis=-1, keepdims=True)) / std

    return z * weight + site.weights["bias"], backward


def rescale(layer: Any, site: Site, x: np.ndarray) -> Result:
    scale, offset = np.asarray(layer.scale, x.dtype), np.asarray(layer.offset, x.dtype)
    return x * scale + offset, lambda g: g * scale


def columns(layer: Any, site: Site, x: np.ndarray) -> Result:
    """By positions."""

    def backward(g: np.ndarray) -> np.ndarray:
        total = np.zeros_like(x)
        np.add.at(total.T, np.asarray(layer.which), g.T)
        return total

    return x[..., layer.which], backward


def flatten(layer: Any, site: Site, x: np.ndarray) -> Result:
    return x.reshape(len(x), -1), lambda g: g.reshape(x.shape)


def reshape(layer: Any, site: Site, x: np.ndarray) -> Result:
    return x.reshape(len(x), *layer.shape), lambda g: g.reshape(x.shape)


def _row_keys(site: Site, x: np.ndarray) -> np.ndarray:
    return streams.draw(site.key, np.arange(x.size // x.shape[-1]))


LAYERS = {
    "Dense": dense,
    "Activation": activation,
    "Dropout": dropout,
    "GaussianNoise": gaussian_noise,
    "BatchNorm": batch_norm,
    "LayerNorm": layer_norm,
    "Rescale": rescale,
    "Columns": columns,
    "Flatten": flatten,
    "Reshape": reshape,
}
