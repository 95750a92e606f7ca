"""The products of a model's residuals with the columns: half the gradient of the squared error."""

from typing import Any, NamedTuple

import numpy as np

from fastml.kernels import compiled
from fastml.kernels.jit import frozen, kernel
from fastml.kernels.rows import (
    ROWS_AHEAD,
    Csr,
    add_row,
    as_rows,
    dense_rows,
    row_dots,
    seconds_per_row,
)
from fastml.runtime import cost, pieces, team
from fastml.runtime.memory import aligned_zeros

_FLOAT64 = np.dtype(np.float64)

# A piece of dense rows has about so many values for all models. A row itself counts as a few.
_VALUES_PER_PIECE, _VALUES_PER_ROW, _LEAST_ROWS = 1 << 21, 64, 64

# A piece of sparse rows has its own sum for each column, so it needs this many entries for each.
_ENTRIES_PER_SUM = 24
_MIN_ENTRIES = 1 << 19


class _Model(NamedTuple):
    coef: np.ndarray  # (1, columns)
    intercept: float
    chosen: np.ndarray  # [0], and `score` one item of scratch: as `row_dots` takes them
    score: np.ndarray


def residual_sums(
    X: Any,
    Y: np.ndarray,
    origin: np.ndarray,
    weights: np.ndarray | None,
    models: np.ndarray,
    n_jobs: int | None = None,
) -> np.ndarray:
    """For each of `models`, the weighted products of r = [1, X, Y] @ model with
    [1, [X, Y] - origin, r], summed with about twice the digits of X."""
    module = compiled.load("gram", _FLOAT64)
    count, size = models.shape
    width = (size // module.panel + 1) * module.panel
    padded = aligned_zeros((1 + count, width), _FLOAT64)
    padded[0, 1:size], padded[1:, :size] = origin, models

    def products(rows: slice) -> np.ndarray:
        staged = aligned_zeros((module.staged_rows, width), _FLOAT64)
        sums = aligned_zeros((2, count, width), _FLOAT64)
        share = None if weights is None else weights[rows]
        block = dense_rows(X, rows)
        module.residual_sums(block, Y[rows], share, padded[0], padded[1:], staged, sums)
        return sums[0]

    per_row = count * (width + _VALUES_PER_ROW)
    parts = pieces.of_size(X.shape[0], max(_LEAST_ROWS, _VALUES_PER_PIECE // per_row))
    seconds = cost.seconds(streamed=8 * X.shape[0] * per_row)
    sums = pieces.total(products, parts, team.threads_for(n_jobs, seconds))
    return np.hstack([sums[:, :size], sums[:, -1:]])


def sparse_residual_sums(
    X: Any,
    y: np.ndarray | None,
    weights: np.ndarray | None,
    coef: np.ndarray,
    intercept: float,
    n_jobs: int | None = None,
) -> np.ndarray:
    """The weighted products of r = X @ coef + intercept - y with [X, 1, r], for a CSR matrix.

    Within a piece of the rows, those with X are summed in the type of `coef`.
    """
    rows, (count, columns) = as_rows(X), X.shape
    targets, shares = (frozen(np.empty(0) if v is None else v) for v in (y, weights))

    def products(part: slice) -> np.ndarray:
        sums, score = aligned_zeros(columns + 2, coef.dtype), aligned_zeros(1, np.float64)
        model = _Model(coef[None], float(intercept), aligned_zeros(1, np.int64), score)
        _add_sparse(rows, part.start, part.stop, targets, shares, model, sums)
        return sums

    # An even number of pieces, where there are several, keeps two threads equally busy.
    pairs = round(X.nnz / max(_MIN_ENTRIES, _ENTRIES_PER_SUM * columns) / 2)
    parts = pieces.of_size(count, -(-count // max(1, 2 * pairs)))
    return pieces.total(products, parts, team.threads_for(n_jobs, 2 * count * seconds_per_row(X)))


@kernel
def _add_sparse(
    X: Csr,
    start: int,
    stop: int,
    y: np.ndarray,
    weights: np.ndarray,
    model: _Model,
    sums: np.ndarray,
) -> None:
    """A row is read once, and is still in L1 when its residual is known. Empty `y` is all 0."""
    total = squares = 0.0
    for row in range(start, stop):
        row_dots(X, row, min(row + ROWS_AHEAD, stop - 1), model.coef, model.chosen, model.score)
        residual = model.score[0] + model.intercept - (y[row] if len(y) else 0.0)
        pull = residual * (weights[row] if len(weights) else 1.0)
        add_row(X, row, pull, sums)
        total += pull
        squares += pull * residual
    sums[-2], sums[-1] = total, squares
