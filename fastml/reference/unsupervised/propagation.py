"""Learning on a graph: label spreading, and graph convolution."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax


def propagate(graph: Any, values: np.ndarray) -> np.ndarray:
    """Each node's sum of its neighbours' values, weighted by its row of the graph."""
    return graph @ values


def spread(
    neighbours: np.ndarray, seeds: np.ndarray, alpha: float, max_iter: int, tol: float
) -> np.ndarray:
    """Iterate F = alpha S F + (1 - alpha) seeds, where `seeds` is one-hot or zero in each row.

    S has an edge from each row to its other `neighbours`, divided by the roots of the numbers of
    edges that arrive at its two ends.
    """
    nodes, k = neighbours.shape
    sources, targets = np.repeat(np.arange(nodes), k), neighbours.ravel()
    sources, targets = sources[sources != targets], targets[sources != targets]
    roots = np.sqrt(np.bincount(targets, minlength=nodes).clip(min=1))
    S = sp.csr_array((1 / (roots[sources] * roots[targets]), (sources, targets)), (nodes, nodes))
    F, previous = seeds, np.zeros_like(seeds)
    for _ in range(max_iter):
        if np.abs(F - previous).sum() < tol:
            break
        F, previous = alpha * propagate(S, F) + (1 - alpha) * seeds, F
    return F


def convolve(adjacency: np.ndarray, X: np.ndarray, weights: list, biases: list) -> np.ndarray:
    """Log probabilities from the layers H = relu(S H W + b), the last with a softmax instead.

    S is the dense `adjacency` with a loop at every node, divided by the roots of both degrees.
    """
    looped = adjacency + np.diag(adjacency.diagonal() == 0)
    roots = np.sqrt(looped.sum(axis=1))
    S, H = looped / np.outer(roots, roots), X
    for W, b in zip(weights, biases, strict=True):
        Z = propagate(S, H) @ W + b
        H = np.maximum(Z, 0)
    return log_softmax(Z, axis=1)
