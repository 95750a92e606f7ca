"""The log loss of a linear model and its gradient, in one pass over dense or sparse rows.

The rows are cut into parts by sizes alone. Each part has its own float64 gradient, and these are
added in order. Dense rows go to `src_cython/logistic.pyx`, and sparse ones to the kernels here.
"""

import math
from typing import Any

import numpy as np

from fastml.kernels import compiled
from fastml.kernels.jit import frozen, helper, kernel
from fastml.kernels.nn.panels import Panels
from fastml.kernels.rows import ROWS_AHEAD, Csr, request_row, sparse_rows
from fastml.runtime import cost, pieces, team
from fastml.runtime.memory import CACHE_LINE, aligned_zeros

# A part is at least as much work as so many dense values, which hides its call, and holds several
# times more values than its gradient.
VALUES_PER_PART = 1 << 20
VALUES_PER_COLUMN = 6
_BYTES_FOR_GRADIENTS = 1 << 24

# A block of dense rows stays in the first-level cache if it can, and is tall enough for the tile.
_BLOCK_BYTES = 1 << 14
_BLOCK_ROWS = 32, 128

# Scores are dot products where these need fewer operations than the tile. Each ends with so many.
_LANE_SUM = 12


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
        per_value = 1 + models / 20 if self._dense else 2 * (1 + models)
        values = X.size * per_value + rows * (12 if models == 1 else 64)
        count = min(
            values / VALUES_PER_PART,
            X.size / (VALUES_PER_COLUMN * columns),
            max(2, _BYTES_FOR_GRADIENTS / (8 * models * columns)),
        )
        self._step = -(-rows // 2 ** int(math.log2(max(1, count))))
        self._parts = pieces.of_size(rows, self._step)
        threads = team.threads_for(n_jobs, cost.seconds(values=values / 2), native=self._dense)
        self._threads = min(threads, len(self._parts))
        # A row for each part, of whole cache lines: its gradient, and then its loss.
        self._size, line = models * (columns + 1), CACHE_LINE // 8
        self._sums = aligned_zeros((len(self._parts), (self._size // line + 1) * line), np.float64)
        if self._dense:
            self._allocate_dense()

    def __call__(
        self, theta: np.ndarray, chances: np.ndarray | None = None
    ) -> tuple[float, np.ndarray]:
        """The weighted sum of the losses at `theta` (models, columns + 1), and its gradient.

        `chances` (rows, models), of X's dtype, receives the probabilities; for a lone model, that
        of the less likely class.
        """
        (self._measure_dense if self._dense else self._measure_sparse)(theta, chances)
        total = self._sums[0].copy()
        if len(self._sums) > 1:
            pieces.add_in_order(self._sums[1:], self._threads, total)
        loss, gradient = float(total[self._size]), total[: self._size]
        if not self._dense:
            return loss, np.ascontiguousarray(gradient.reshape(-1, self._models).T)
        gradient = gradient.reshape(theta.shape)
        gradient[:, :-1] += gradient[:, -1:] * self._centre
        return loss, gradient

    def _allocate_dense(self) -> None:
        models, (_, columns), dtype = self._models, self._X.shape, self._X.dtype
        lanes = compiled.load("primitives", dtype).lanes
        width, slots = (-(-count // lanes) * lanes for count in (columns, models))
        slots = 1 if models == 1 else slots
        centre = aligned_zeros(width, dtype)
        centre[:columns] = self._centre
        self._panels = None
        if models == 1 or models * (width // lanes + _LANE_SUM) < columns * slots // lanes:
            coef = aligned_zeros((models, width), dtype)
        else:
            self._panels = Panels({"coef": (columns, models)}, dtype)
            coef = self._panels.packed("coef")
        self._model = centre, coef, np.full(slots, -np.inf, dtype)
        fewest, most = _BLOCK_ROWS
        height = min(most, max(fewest, _BLOCK_BYTES // centre.nbytes // fewest * fewest))
        shapes = (height, width), (height, slots), (models, width)
        self._scratch = [aligned_zeros((self._threads, *shape), dtype) for shape in shapes]

    def _measure_dense(self, theta: np.ndarray, chances: np.ndarray | None) -> None:
        _, coef, intercepts = self._model
        if self._panels is None:
            coef[:, : len(self._centre)] = theta[:, :-1]
        else:
            self._panels["coef"] = theta[:, :-1].T
        intercepts[: self._models] = theta[:, -1] + (theta[:, :-1] * self._centre).sum(1)
        data, module = (self._X, self._labels, self._weights), compiled.load("logistic", coef.dtype)
        work = module.Losses(data, self._model, self._scratch, self._step, self._sums, chances)
        pieces.loop(work, len(self._parts), self._threads)

    def _measure_sparse(self, theta: np.ndarray, chances: np.ndarray | None) -> None:
        by_column = frozen(np.ascontiguousarray(theta.T))  # an entry's weights are side by side
        add_loss = _add_binary if self._models == 1 else _add_softmax
        weights = frozen(np.empty(0) if self._weights is None else self._weights)
        out = np.empty((0, self._models), self._X.dtype) if chances is None else chances

        def measure(number: int) -> None:
            part, sums = self._parts[number], self._sums[number]
            rows = sparse_rows(self._X, part), frozen(self._labels[part]), weights[part]
            sums.fill(0)
            gradient = sums[: self._size].reshape(by_column.shape)
            scores = aligned_zeros(self._models, np.float64)
            sums[self._size] = add_loss(*rows, by_column, scores, gradient, out[part])

        pieces.each(measure, range(len(self._parts)), self._threads)


def sparse_products(X: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted column sums and Gram matrix of a checked CSR matrix, in float64."""
    columns = X.shape[1]
    sums, products = np.zeros(columns), np.zeros((columns, columns))
    for part in pieces.of_cost(np.diff(X.indptr).astype(float) ** 2, 1e8):  # to see Ctrl-C
        _add_products(sparse_rows(X, part), weights[part], sums, products)
    return sums, products + products.T


def sparse_scores(X: Any, theta: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Of one model on a checked CSR matrix, in float64. SciPy would convert all of X's values."""
    scores, theta = np.empty(X.shape[0]), frozen(np.ascontiguousarray(theta))
    parts = pieces.of_cost(np.diff(X.indptr) + 1, VALUES_PER_PART)
    threads = team.threads_for(n_jobs, cost.seconds(values=X.nnz))
    pieces.each(lambda part: _score(sparse_rows(X, part), theta, scores[part]), parts, threads)
    return scores


@kernel
def _score(X: Csr, theta: np.ndarray, scores: np.ndarray) -> None:
    for row in range(len(scores)):
        values, columns = _row(X, row)
        scores[row] = _dot(values, columns, theta)


@helper
def _dot(values: np.ndarray, columns: np.ndarray, theta: np.ndarray) -> float:
    score = theta[-1]
    for at in range(len(values)):
        score += values[at] * theta[columns[at]]
    return score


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
        score = _dot(values, columns, coef)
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
