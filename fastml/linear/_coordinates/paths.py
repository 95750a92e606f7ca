"""Least squares under the elastic net: one target, at one penalty after another."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from fastml.kernels.linear.coordinates import Penalty
from fastml.linear._coordinates import gram
from fastml.linear._coordinates.losses import ByColumns, GramSquares, SmoothLoss
from fastml.linear._coordinates.solver import Optimum, Stop, minimise
from fastml.linear._smooth.deviance import NORMAL, TargetRows
from fastml.linear._squares.summary import Summary
from fastml.linear._squares.table import FLOAT64, Passes, Table

_SPARSE_COLUMNS = 256  # a Gram matrix of more would lose much by treating the zeros as values
_FLOAT32_COLUMNS = 128  # with fewer, float64 costs little more


def suits_gram(table: Passes) -> bool:
    if not isinstance(table, Table):
        return True
    most = _SPARSE_COLUMNS if sp.issparse(table.X) else gram.MOST_WEIGHTS
    return table.X.shape[1] <= most and not table.is_wide


def summary_of(table: Passes) -> Summary:
    """In the table's own type, if that is worth it and holds the squares."""
    _, columns, _, dtype = table.layout
    if dtype != FLOAT64 and columns >= _FLOAT32_COLUMNS:
        squares = (summary := table.gram(dtype)).matrix.diagonal()
        lost = (squares == 0) & summary.matrix.any(1)
        if ((squares == 0) | ((squares > 1e-20) & (squares < 1e30))).all() and not lost.any():
            return summary
    summary = table.gram(FLOAT64)
    if not np.isfinite(summary.matrix).all():
        raise FloatingPointError("The squares of X or y overflow float64. Scale them down.")
    return summary


class Squares:
    """The problem of one target. Its penalties are for the sum of the errors, not their mean."""

    def __init__(self, smooth: SmoothLoss, means: np.ndarray, level: float) -> None:
        self._smooth, self._means, self._level = smooth, means, level

    @classmethod
    def of_summary(cls, summary: Summary) -> list["Squares"]:
        products, columns, means = summary.squared().centred(), summary.columns, summary.means()
        own = np.ascontiguousarray(products[:columns, :columns])
        return [
            cls(GramSquares(own, products[t, :columns], products[t, t]), means[:columns], means[t])
            for t in range(columns, len(means))
        ]

    @classmethod
    def of_table(cls, table: Passes) -> Iterable["Squares"]:
        if suits_gram(table):
            return cls.of_summary(summary_of(table))
        assert isinstance(table, Table)
        return (cls._by_columns(table, y) for y in table.Y.T)

    @classmethod
    def _by_columns(cls, table: Table, y: np.ndarray) -> "Squares":
        level = np.average(y, weights=table.weights) * table.intercept
        rows = TargetRows(table.X, y - level, table.weights, NORMAL, table.n_jobs)
        smooth = ByColumns(rows, table.intercept, squares=True)
        return cls(smooth, smooth.means, level)

    @cached_property
    def _at_zero(self) -> Optimum:
        theta = np.zeros((1, len(self._means) + 1))
        return Optimum(theta, self._smooth.at(theta), np.inf, 0, False)

    def strongest_pull(self, positive: bool) -> float:
        """The least L1 penalty at which all weights are zero."""
        slopes = self._smooth.centred_slopes(self._at_zero.loss)
        return float((-slopes if positive else np.abs(slopes)).max(initial=0))

    def path(
        self, penalties: Iterable[Penalty], stop: Stop, start: np.ndarray | None = None
    ) -> Iterator[Optimum]:
        """Each starts from the last. As in scikit-learn, `tol` is a share of the squares of y."""
        theta, loss = self._at_zero.theta, self._at_zero.loss
        stop = stop._replace(scale=2 * loss.value)
        if start is not None:
            theta = np.append(start, -self._smooth.means @ start)[None]
            loss = self._smooth.at(theta)
        for penalty in penalties:
            optimum = minimise(self._smooth, penalty, theta, stop, loss)
            theta, loss = optimum.theta, optimum.loss
            yield optimum

    def model(self, optimum: Optimum) -> tuple[np.ndarray, float]:
        coef = optimum.theta[0, :-1]
        return coef, self._level - self._means @ coef
