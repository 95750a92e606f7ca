"""The gradients of a network's output, for a loss that the caller computes."""

import numpy as np

from fastml._fitting.inputs import Matrix
from fastml.kernels.nn.panels import Panels
from fastml.kernels.scan import all_finite
from fastml.nn._data import Examples
from fastml.nn.graph.binding import TrainingState
from fastml.nn.graph.nodes import Graph
from fastml.nn.graph.passes import Purpose
from fastml.nn.training.losses import LossKernel
from fastml.nn.training.session import Model, Session
from fastml.runtime import pieces

_CHUNK_SAMPLES = 256  # samples do not meet in prediction, so memory need not grow with their number


def pull_back(
    graph: Graph, weights: Panels, X: Matrix, output_gradient: np.ndarray, n_jobs: int | None
) -> tuple[np.ndarray, Panels]:
    """The gradient of X as one vector, and that of the weights."""
    examples, chunk = Examples.of(X, output_gradient), weights.zeros_like()
    model = Model(graph, LossKernel("given"), 0, weights, TrainingState(chunk))
    capacity = min(len(examples.rows), _CHUNK_SAMPLES)
    session = Session(model, capacity, n_jobs, purpose=Purpose.DIFFERENTIATION)
    total, parts = np.zeros(len(chunk.flat)), []
    with np.errstate(over="ignore", invalid="ignore"):
        for part in pieces.of_size(len(examples.rows), capacity):
            chunk.flat[:] = 0  # a table's gradient is written only in the rows that are used
            session.mean_loss(examples._replace(rows=examples.rows[part]), training=True)
            total += chunk.flat
            parts.append(session.input_gradient(part.stop - part.start))
        chunk.flat[:], by_input = total, np.concatenate(parts)
    if not (all_finite(by_input) and all_finite(chunk.flat)):
        raise FloatingPointError(f"The gradients overflowed {weights.dtype}; scale their input.")
    return by_input, chunk
