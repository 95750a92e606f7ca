"""Half the deviance of a Tweedie model and its gradient, in one pass over dense or sparse rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml.kernels.jit import frozen, helper, kernel, summing
from fastml.kernels.rows import Rows, entries, entry, sparse_rows
from fastml.runtime import cost, pieces, team

# A part holds so many values, which hides its call, and several times as many as its gradient.
_VALUES_PER_PART, _VALUES_PER_COLUMN = 1 << 19, 16


class Family(NamedTuple):
    """The variance of y is proportional to its mean to this power."""

    power: float
    log_link: bool


class RowDerivatives(NamedTuple):
    """Of each row's weighted loss, by its score."""

    slopes: np.ndarray
    curvatures: np.ndarray


def deviance(
    X: Any,
    y: np.ndarray,
    weights: np.ndarray | None,
    family: Family,
    theta: np.ndarray,
    centre: np.ndarray,
    out: RowDerivatives,
    n_jobs: int | None,
) -> tuple[float, np.ndarray]:
    """The weighted sum of the losses, less the terms in y alone, and its gradient.

    `theta` has the intercept last. Dense rows are measured from `centre`; give zeros for sparse.
    """
    (rows, columns), dense = X.shape, isinstance(X, np.ndarray)
    count = min(X.size / _VALUES_PER_PART, X.size / (_VALUES_PER_COLUMN * columns))
    parts = pieces.of_size(rows, -(-rows // 2 ** int(math.log2(max(1, count)))))
    model = np.append(theta[:-1], theta[-1] + np.einsum("j,j", theta[:-1], centre))
    weighing = frozen(np.empty(0) if weights is None else weights)

    def measure(part: slice) -> np.ndarray:
        sums, own = np.zeros(columns + 2), RowDerivatives(*(array[part] for array in out))
        data = frozen(X[part]) if dense else sparse_rows(X, part), frozen(y[part]), weighing[part]
        sums[-1] = _add_rows(*data, family, model, frozen(centre), sums, own)
        return sums

    threads = team.threads_for(n_jobs, cost.seconds(values=X.size, steps=rows))
    sums = pieces.total(measure, parts, threads)
    sums[:columns] += sums[columns] * centre
    return float(sums[-1]), sums[:-1]


@helper
def _at_score(score: float, y: float, family: Family) -> tuple[float, float, float]:
    """The loss and its two derivatives. Where the second could be negative, it is its mean."""
    p = family.power
    if not family.log_link:
        if p == 0:
            return (score - y) ** 2 / 2, score - y, 1.0
        if not score > 0:
            return math.inf, 0.0, 0.0
    log_mean = score if family.log_link else math.log(score)
    lower = 1.0 if p == 1 else math.exp((1 - p) * log_mean)
    upper = 1.0 if p == 2 else math.exp((2 - p) * log_mean)
    loss = log_mean if p == 2 else upper / (2 - p)
    loss -= y * (log_mean if p == 1 else lower / (1 - p))
    if not family.log_link:
        return loss, (upper - y * lower) / score, upper / score / score
    return loss, upper - y * lower, (2 - p) * upper + (p - 1) * y * lower if 1 <= p <= 2 else upper


@summing
def _score(X: Rows, row: int, theta: np.ndarray, centre: np.ndarray) -> float:
    total = 0.0
    for at in entries(X, row):
        column, value = entry(X, row, at)
        total += _less(value, centre[column]) * theta[column]
    return total


@helper
def _less(value: float, centre: float) -> float:
    """Apart, so that the sum around it may not reorder it."""
    return value - centre


@kernel
def _add_rows(
    X: Rows,
    y: np.ndarray,
    weights: np.ndarray,
    family: Family,
    theta: np.ndarray,
    centre: np.ndarray,
    gradient: np.ndarray,
    out: RowDerivatives,
) -> float:
    total = 0.0
    for row in range(len(y)):
        weight = weights[row] if len(weights) else 1.0
        if weight == 0:
            out.slopes[row] = out.curvatures[row] = 0
            continue
        loss, slope, curvature = _at_score(
            _score(X, row, theta, centre) + theta[-1], y[row], family
        )
        total += weight * loss
        slope *= weight
        out.slopes[row], out.curvatures[row] = slope, weight * curvature
        for at in entries(X, row):
            column, value = entry(X, row, at)
            gradient[column] += slope * (value - centre[column])
        gradient[len(centre)] += slope
    return total
