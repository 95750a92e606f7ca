"""Sparse graphs over the rows."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._fitting.inputs import Matrix, as_matrix
from fastml.kernels.unsupervised.neighbours import nearest


def neighbour_graph(X: Matrix, among: Matrix, k: int, n_jobs: int | None) -> sp.csr_array:
    """An edge of weight 1 from each row of X to its k nearest rows of `among`."""
    rows, nodes = X.shape[0], among.shape[0]
    if k > nodes:
        raise ValueError(f"n_neighbors={k} is more than n_samples = {nodes}; lower it.")
    columns = nearest(X, among, int(k), n_jobs).ravel()
    return sp.csr_array((np.ones(len(columns)), columns, np.arange(rows + 1) * k), (rows, nodes))


def check_weights(weights: Any, shape: tuple[int, int], name: str) -> Matrix:
    """Weights of edges as a float64 array or CSR matrix of that shape."""
    weights = as_matrix(weights, (np.dtype(np.float64),), name=name)
    if weights.shape != shape:
        raise ValueError(f"{name} has shape {weights.shape}, but these rows need {shape}.")
    least = (weights.data if sp.issparse(weights) else weights).min(initial=0)
    if least < 0:
        raise ValueError(f"{name} has the weight {least:g}; an edge cannot weigh less than 0.")
    return weights


def inverse_roots(degrees: np.ndarray) -> np.ndarray:
    """1 / sqrt(degree), and 1 for a node without edges."""
    if not np.isfinite(degrees).all():
        raise ValueError("The weights of a node's edges overflow when added; scale them down.")
    return 1 / np.sqrt(np.where(degrees > 0, degrees, 1))


def scaled(graph: sp.csr_array, left: np.ndarray, right: np.ndarray) -> sp.csr_array:
    """diag(left) @ graph @ diag(right)."""
    weights = graph.data * left.repeat(np.diff(graph.indptr)) * right[graph.indices]
    return sp.csr_array((weights, graph.indices, graph.indptr), graph.shape)


def with_loops(graph: sp.csr_array) -> sp.csr_array:
    """With an edge of weight 1 from every node to itself, unless it has one."""
    looped = graph + sp.diags_array((graph.diagonal() == 0).astype(np.float64), format="csr")
    looped.sum_duplicates()  # sorts the edges, so that their given order changes no bit
    return looped
