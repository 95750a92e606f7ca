"""The layers H = relu(S H W + b) of a graph convolutional network, and their gradients."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax

from fastml._fitting.inputs import Matrix
from fastml.kernels.unsupervised.propagation import propagate
from fastml.runtime import cost, pieces, team

# Products are cut by size alone, so that the number of threads changes no bit.
_PIECE_ROWS = 1024
_SPARSE_SLOWDOWN = 10

Layers = list[tuple[np.ndarray, np.ndarray]]  # each layer's weight and bias


class Objective:
    """The mean log loss of some `nodes`.

    Layer l of L is computed only within L - l edges of them, since nothing else reaches the loss.
    With few labels, a step's cost therefore does not grow with the graph.
    """

    def __init__(
        self, S: Any, X: Matrix, nodes: np.ndarray, codes: np.ndarray, depth: int, n_jobs: Any
    ) -> None:
        self._answers, self._n_jobs = (np.arange(len(nodes)), codes), n_jobs
        self._blocks: list[Any] = []
        for _ in range(depth - 1):
            edges = S[nodes]
            nodes = np.unique(edges.indices)
            self._blocks.insert(0, edges[:, nodes])
        self._transposes = [block.T.tocsr() for block in self._blocks]
        self._inputs = aggregate(S[nodes], X, n_jobs)  # the same at every step

    def loss(self, layers: Layers) -> float:
        return -float(self._forward(layers, 0.0, None)[0][self._answers].mean())

    def loss_and_gradients(self, layers: Layers, dropout: float, rng: Any) -> tuple[float, Layers]:
        log_probabilities, inputs, gains = self._forward(layers, dropout, rng)
        slope = np.exp(log_probabilities)
        slope[self._answers] -= 1
        slope /= len(slope)
        gradients: Layers = []
        for at in reversed(range(len(layers))):
            gradients.insert(0, (_correlate(inputs[at], slope, self._n_jobs), slope.sum(axis=0)))
            if at:
                slope = affine(slope, layers[at][0].T, 0, self._n_jobs)
                slope = propagate(self._transposes[at - 1], slope, self._n_jobs)
                slope *= gains[at - 1]
        return -float(log_probabilities[self._answers].mean()), gradients

    def _forward(self, layers: Layers, dropout: float, rng: Any) -> tuple[np.ndarray, list, list]:
        """The log probabilities, each layer's input, and the factors of ReLU and dropout."""
        inputs, gains = [self._inputs], []
        for block, (weight, bias) in zip(self._blocks, layers[:-1], strict=True):
            hidden = affine(inputs[-1], weight, bias, self._n_jobs)
            alive = hidden > 0
            if dropout:
                alive &= rng.random(hidden.shape, np.float32) >= dropout
            gains.append(alive * hidden.dtype.type(1 / (1 - dropout)))
            hidden *= gains[-1]
            inputs.append(propagate(block, hidden, self._n_jobs))
        return log_softmax(affine(inputs[-1], *layers[-1], self._n_jobs), axis=1), inputs, gains


def outputs(S: Any, X: Matrix, layers: Layers, n_jobs: int | None) -> list[np.ndarray]:
    """Every hidden layer's output at every node, and then the logits."""
    results = [X]
    for at, (weight, bias) in enumerate(layers, 1):
        out = propagate(S, affine(results[-1], weight, 0, n_jobs), n_jobs)
        out += bias
        results.append(out if at == len(layers) else np.maximum(out, 0, out=out))
    return results[1:]


def attached_logits(
    edges: Any, loop: float, X: Matrix, fitted: list[Matrix], layers: Layers, n_jobs: int | None
) -> np.ndarray:
    """For new nodes that have a loop of weight `loop`, and `edges` to the fitted nodes.

    `fitted` holds each layer's input at the fitted nodes.
    """
    for known, (weight, bias) in zip(fitted, layers, strict=True):
        out = affine(aggregate(edges, known, n_jobs), weight, bias, n_jobs)
        out += affine(X, loop * weight, 0, n_jobs)
        X = np.maximum(out, 0)
    return out


def aggregate(S: Any, X: Matrix, n_jobs: int | None) -> Matrix:
    return S @ X if sp.issparse(X) else propagate(S, X, n_jobs)


def affine(X: Matrix, weight: np.ndarray, bias: Any, n_jobs: int | None) -> np.ndarray:
    out = np.empty((X.shape[0], weight.shape[1]), weight.dtype)

    def fill(rows: slice) -> None:
        with np.errstate(all="ignore"):  # the caller sees an overflow in the result
            np.add(_piece(X, rows) @ weight, bias, out=out[rows])

    pieces.each(fill, pieces.of_size(len(out), _PIECE_ROWS), _threads(X, out.shape[1], n_jobs))
    return out


def _correlate(X: Matrix, slope: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """X.T @ slope."""
    runs, threads = pieces.of_size(len(slope), _PIECE_ROWS), _threads(X, slope.shape[1], n_jobs)
    total = pieces.total(lambda rows: _piece(X, rows).T @ slope[rows], runs, threads)
    return total.astype(slope.dtype)


def _piece(X: Matrix, rows: slice) -> Matrix:
    return X if X.shape[0] <= _PIECE_ROWS else X[rows]  # a slice of a sparse matrix is a copy


def _threads(X: Matrix, width: int, n_jobs: int | None) -> int:
    slowdown = _SPARSE_SLOWDOWN if sp.issparse(X) else 1
    return team.threads_for(n_jobs, cost.seconds(products=2 * X.size * width * slowdown))
