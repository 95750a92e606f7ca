"""Attention and positions, a sequence at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax

from fastml.reference.nn.layers import Result, Site, as_rows


def heads(layer: Any, site: Site, x: np.ndarray) -> Result:
    """A row of x is a step's queries, keys and values."""
    rows, width = as_rows(x), x.shape[-1] // 3
    y, scale, tape = np.empty_like(rows[:, :width]), (width // layer.heads) ** -0.5, []

    def apart(steps: np.ndarray) -> np.ndarray:
        return steps.reshape(len(steps), layer.heads, -1).swapaxes(0, 1)

    def joined(by_head: np.ndarray) -> np.ndarray:
        return by_head.swapaxes(0, 1).reshape(-1, width)

    for own in _sequences(site, x):
        q, k, v = map(apart, np.split(rows[own], 3, axis=1))
        scores = scale * q @ k.mT
        if layer.causal:
            scores = np.where(np.tri(scores.shape[-1]), scores, -np.inf)
        shares = softmax(scores, axis=-1)
        y[own] = joined(shares @ v)
        tape.append((own, q, k, v, shares))

    def backward(g: np.ndarray) -> np.ndarray:
        total = np.empty_like(rows)
        for own, q, k, v, shares in tape:
            by_output = apart(as_rows(g)[own])
            by_share = by_output @ v.mT
            by_score = scale * shares * (by_share - (shares * by_share).sum(-1, keepdims=True))
            parts = by_score @ k, by_score.mT @ q, shares.mT @ by_output
            total[own] = np.hstack([*map(joined, parts)])
        return total.reshape(x.shape)

    return y.reshape(*x.shape[:-1], width), backward


def position_embedding(layer: Any, site: Site, x: np.ndarray) -> Result:
    weight = site.weights["weight"]
    positions = np.concatenate([np.arange(own.stop - own.start) for own in _sequences(site, x)])

    def backward(g: np.ndarray) -> np.ndarray:
        site.gradients["weight"] = np.zeros_like(weight)
        np.add.at(site.gradients["weight"], positions, as_rows(g))
        return g

    return x + weight[positions].reshape(x.shape), backward


def _sequences(site: Site, x: np.ndarray) -> Iterator[slice]:
    lengths = np.full(len(x), x.shape[1]) if site.lengths is None else site.lengths
    return map(slice, np.cumsum(lengths) - lengths, np.cumsum(lengths))


LAYERS = {"Heads": heads, "PositionEmbedding": position_embedding}
