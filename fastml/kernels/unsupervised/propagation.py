"""A sparse graph times a dense matrix, with the nodes shared among threads."""

from typing import Any

import numpy as np

from fastml.kernels.jit import frozen, kernel
from fastml.kernels.rows import Csr, as_rows
from fastml.kernels.simd import prefetch
from fastml.runtime import cost, pieces, team

# A neighbour's row is anywhere in memory, so it is requested early. Unsigned, as edges are.
_EDGES_AHEAD = np.uint64(8)


def propagate(graph: Any, values: np.ndarray, n_jobs: int | None = 1) -> np.ndarray:
    """`graph @ values`, for a sound CSR matrix and C-contiguous values of the same float type."""
    nodes, width = graph.shape[0], values.shape[1]
    if graph.shape[1] != len(values):
        raise ValueError(f"A graph of {graph.shape[1]} nodes cannot take {len(values)} rows.")
    out = np.empty((nodes, width), values.dtype)
    seconds = (graph.nnz + nodes) * cost.seconds(lookups=1, streamed=values[0].nbytes / 2)
    size = max(1, int(nodes * cost.PIECE / seconds))
    edges, values = as_rows(graph), frozen(values)
    pieces.each(
        lambda run: _gather(edges, values, run.start, out[run]),
        pieces.of_size(nodes, size),
        team.threads_for(n_jobs, seconds),
    )
    return out


@kernel
def _gather(graph: Csr, values: np.ndarray, first: int, out: np.ndarray) -> None:
    """Fill `out` for the nodes from `first` on, each summed in the order of its edges."""
    width, edges = values.shape[1], len(graph.columns)
    for node in range(len(out)):
        total = out[node]
        for j in range(width):
            total[j] = 0
        for edge in range(graph.starts[first + node], graph.starts[first + node + 1]):
            if edge + _EDGES_AHEAD < edges:
                prefetch(values, np.int64(graph.columns[edge + _EDGES_AHEAD]) * width)
            weight, row = graph.values[edge], values[graph.columns[edge]]
            for j in range(width):
                total[j] += weight * row[j]
