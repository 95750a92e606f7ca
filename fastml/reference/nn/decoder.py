"""How a decoder reads the memory: for each sample, a matrix of its encoder's output."""

from typing import Any

import numpy as np
from scipy.special import softmax

from fastml.reference.nn.layers import Result, Site
from fastml.reference.nn.recurrent import embedding


def prompt(layer: Any, site: Site, x: np.ndarray) -> Result:
    """Each token's vector, plus the mean of its sample's memory."""
    memories = _by_sample(x, np.ones(len(x), int) if site.lengths is None else site.lengths)
    site.memories.extend((memory, np.zeros_like(memory)) for memory in memories)
    lengths = np.array([len(tokens) for tokens in site.prompts])
    y, undo = embedding(layer, site._replace(lengths=lengths), np.concatenate(site.prompts))

    def backward(g: np.ndarray) -> np.ndarray:
        undo(g)
        parts = zip(site.memories, _by_sample(g, lengths), strict=True)
        return np.concatenate(
            [d_memory + g.sum(0) / len(memory) for (memory, d_memory), g in parts]
        )

    return y + np.repeat([memory.mean(0) for memory in memories], lengths, axis=0), backward


def attention(layer: Any, site: Site, x: np.ndarray) -> Result:
    """Q + softmax(Q M') M, for each sample's steps Q and memory M."""
    samples = [
        (Q, M, d_M, softmax(Q @ M.T, axis=1))
        for Q, (M, d_M) in zip(_by_sample(x, site.lengths), site.memories, strict=True)
    ]

    def backward(g: np.ndarray) -> np.ndarray:
        d_x = []
        for (Q, M, d_M, focus), G in zip(samples, _by_sample(g, site.lengths), strict=True):
            d_focus = G @ M.T
            d_scores = focus * (d_focus - (focus * d_focus).sum(1, keepdims=True))
            d_M += focus.T @ G + d_scores.T @ Q
            d_x.append(G + d_scores @ M)
        return np.concatenate(d_x)

    return np.concatenate([Q + focus @ M for Q, M, _, focus in samples]), backward


def _by_sample(rows: np.ndarray, lengths: Any) -> list[np.ndarray]:
    return np.split(rows, np.cumsum(lengths)[:-1])


LAYERS = {"Prompt": prompt, "Attention": attention}
