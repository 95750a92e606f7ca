"""The log loss of a linear model and its gradient, in one pass over dense or sparse rows.

The rows are cut into parts by sizes alone. Each part has its own float64 gradient, and these are
added in order. Dense rows go to `src_cython/logistic.pyx`, and sparse ones to the kernels here.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml.kernels import compiled
from fastml.kernels.jit import frozen, helper, kernel
from fastml.kernels.nn.panels import Panels
from fastml.kernels.rows import ROWS_AHEAD, Csr, request_row, sparse_rows
from fastml.runtime import pieces, team
from fastml.runtime.memory import aligned_zeros

# A part lasts long enough to hide its call, and holds several times more values than its gradient.
SECONDS_PER_PART = 5e-4
VALUES_PER_COLUMN = 6
_MAX_PARTS = 64
_BYTES_FOR_GRADIENTS = 1 << 24

# A block of dense rows stays in the first-level cache if it can, and is tall enough for the tile.
_BLOCK_BYTES = 1 << 14
_BLOCK_ROWS = 32, 128

# Scores are dot products where these need fewer operations than the tile. Each ends with so many.
_LANE_SUM = 12

Adder = Callable[[slice, np.ndarray, np.ndarray | None], float]


class LogLoss:
    """The loss on a checked X, with int64 `labels` below max(2, models) and float64 `weights`.

    Dense rows are measured from `centre`, so that a float32 column far from zero keeps its digits.
    """

    def __init__(
        self,
        X: Any,
        labels: np.ndarray,
        weights: np.ndarray | None,
        models: int,
        centre: np.ndarray,
        n_jobs: int | None,
    ) -> None:
        self._X, self._labels, self._weights, self._models = X, labels, weights, models
        self._dense = isinstance(X, np.ndarray)
        self._centre = centre.astype(X.dtype)
        rows, columns = X.shape
        per_value = (
            X.dtype.itemsize * (1e-10 + 5e-12 * models) if self._dense else 1e-9 * (1 + models)
        )
        self.seconds = X.size * per_value + rows * (5e-9 if models == 1 else 3e-8)
        count = min(
            self.seconds / SECONDS_PER_PART,
            X.size / (VALUES_PER_COLUMN * columns),
            max(2, _BYTES_FOR_GRADIENTS / (8 * models * columns)),
            _MAX_PARTS,
        )
        self._parts = pieces.of_size(rows, -(-rows // 2 ** int(math.log2(max(1, count)))))
        self._threads = team.threads_for(n_jobs, self.seconds)
        layout = (models, columns + 1) if self._dense else (columns + 1, models)
        self._gradients = [aligned_zeros(layout, np.float64) for _ in self._parts]

    def __call__(
        self, theta: np.ndarray, chances: np.ndarray | None = None
    ) -> tuple[float, np.ndarray]:
        """The weighted sum of the losses at `theta` (models, columns + 1), and its gradient.

        `chances` (rows, models), of X's dtype, receives the probabilities; for a lone model, that
        of the less likely class.
        """
        add = self._dense_adder(theta) if self._dense else self._sparse_adder(theta)

        def measure(number: int) -> float:
            part, gradient = self._parts[number], self._gradients[number]
            gradient.fill(0)
            return add(part, gradient, _cut(chances, part))

        losses = pieces.each(measure, range(len(self._parts)), self._threads)
        total = self._gradients[0].copy()
        for gradient in self._gradients[1:]:
            total += gradient
        if self._dense:
            total[:, :-1] += total[:, -1:] * self._centre
        return sum(losses), total if self._dense else np.ascontiguousarray(total.T)

    def _dense_adder(self, theta: np.ndarray) -> Adder:
        X, models, (_, columns), dtype = self._X, self._models, self._X.shape, self._X.dtype
        add_loss, lanes = (
            compiled.load("logistic", dtype).add_loss,
            compiled.load("primitives", dtype).lanes,
        )
        width, slots = (-(-count // lanes) * lanes for count in (columns, models))
        slots = 1 if models == 1 else slots
        centre = aligned_zeros(width, dtype)
        centre[:columns] = self._centre
        if models == 1 or models * (width // lanes + _LANE_SUM) < columns * slots // lanes:
            coef = aligned_zeros((models, width), dtype)
            coef[:, :columns] = theta[:, :-1]
        else:
            panels = Panels({"coef": (columns, models)}, dtype)
            panels["coef"] = theta[:, :-1].T
            coef = panels.packed("coef")
        intercepts = np.full(slots, -np.inf, dtype)
        intercepts[:models] = theta[:, -1] + (theta[:, :-1] * self._centre).sum(1)
        fewest, most = _BLOCK_ROWS
        height = min(most, max(fewest, _BLOCK_BYTES // centre.nbytes // fewest * fewest))
        shapes = (height, width), (height, slots), (models, width)

        def add(part: slice, gradient: np.ndarray, chances: np.ndarray | None) -> float:
            rows = X[part], self._labels[part], _cut(self._weights, part)
            scratch = [aligned_zeros(shape, dtype) for shape in shapes]
            return add_loss(*rows, (centre, coef, intercepts), scratch, gradient, chances)

        return add

    def _sparse_adder(self, theta: np.ndarray) -> Adder:
        by_column = frozen(np.ascontiguousarray(theta.T))  # an entry's weights are side by side
        add_loss = _add_binary if self._models == 1 else _add_softmax
        weights = frozen(np.empty(0) if self._weights is None else self._weights)

        def add(part: slice, gradient: np.ndarray, chances: np.ndarray | None) -> float:
            if chances is None:
                chances = np.empty((0, self._models), self._X.dtype)
            rows = sparse_rows(self._X, part), frozen(self._labels[part]), weights[part]
            scores = aligned_zeros(self._models, np.float64)
            return add_loss(*rows, by_column, scores, gradient, chances)

        return add


def sparse_products(X: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted column sums and Gram matrix of a checked CSR matrix, in float64."""
    columns = X.shape[1]
    sums, products = np.zeros(columns), np.zeros((columns, columns))
    for part in pieces.of_cost(np.diff(X.indptr).astype(float) ** 2, 1e8):  # to see Ctrl-C
        _add_products(sparse_rows(X, part), weights[part], sums, products)
    return sums, products + products.T


def _cut(array: np.ndarray | None, part: slice) -> np.ndarray | None:
    return None if array is None else array[part]


@helper
def _row(X: Csr, row: int) -> tuple[np.ndarray, np.ndarray]:
    request_row(X, row + ROWS_AHEAD)
    start, stop = X.starts[row], X.starts[row + 1]
    return X.values[start:stop], X.columns[start:stop]


@kernel
def _add_binary(
    X: Csr,
    labels: np.ndarray,
    weights: np.ndarray,
    theta: np.ndarray,
    scores: np.ndarray,
    gradient: np.ndarray,
    chances: np.ndarray,
) -> float:
    """`theta` and `gradient` are (columns + 1, 1). `weights` and `chances` may be empty."""
    coef, sums, loss = theta[:, 0], gradient[:, 0], 0.0
    for row in range(len(labels)):
        values, columns = _row(X, row)
        score = coef[-1]
        for at in range(len(values)):
            score += values[at] * coef[columns[at]]
        sign, weight = 2 * labels[row] - 1, weights[row] if len(weights) else 1.0
        margin, small = sign * score, math.exp(-abs(score))
        loss += weight * (max(-margin, 0.0) + math.log1p(small))
        slope = -sign * weight * (small if margin > 0 else 1.0) / (1 + small)
        if len(chances):
            chances[row, 0] = small / (1 + small)
        for at in range(len(values)):
            sums[columns[at]] += slope * values[at]
        sums[-1] += slope
    return loss


@kernel
def _add_softmax(
    X: Csr,
    labels: np.ndarray,
    weights: np.ndarray,
    theta: np.ndarray,
    scores: np.ndarray,
    gradient: np.ndarray,
    chances: np.ndarray,
) -> float:
    """As `_add_binary`, with a column for each class. `scores` (classes,) is scratch."""
    classes, loss = len(scores), 0.0
    for row in range(len(labels)):
        values, columns = _row(X, row)
        label, weight = labels[row], weights[row] if len(weights) else 1.0
        for k in range(classes):
            scores[k] = theta[-1, k]
        for at in range(len(values)):
            value, coef = values[at], theta[columns[at]]
            for k in range(classes):
                scores[k] += value * coef[k]

        top, others = scores[0], 0.0
        for k in range(classes):
            top = max(top, scores[k])
        gap = top - scores[label]
        for k in range(classes):
            scores[k] = math.exp(scores[k] - top)
            others += scores[k] if k != label else 0.0
        total = others + scores[label]
        loss += weight * (math.log1p(others) if gap == 0 else gap + math.log(total))
        for k in range(classes):
            if len(chances):
                chances[row, k] = scores[k] / total
            scores[k] = weight * (scores[k] if k != label else -others) / total
            gradient[-1, k] += scores[k]

        for at in range(len(values)):
            value, sums = values[at], gradient[columns[at]]
            for k in range(classes):
                sums[k] += value * scores[k]
    return loss


@kernel
def _add_products(X: Csr, weights: np.ndarray, sums: np.ndarray, half: np.ndarray) -> None:
    """Each pair of a row's entries is added once, so the Gram matrix is `half + half.T`."""
    for row in range(len(weights)):
        values, columns = _row(X, row)
        for at in range(len(values)):
            weighted, line = weights[row] * values[at], half[columns[at]]
            sums[columns[at]] += weighted
            line[columns[at]] += weighted * values[at] / 2
            for other in range(at):
                line[columns[other]] += weighted * values[other]
