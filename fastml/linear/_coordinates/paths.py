"""Least squares under the elastic net: one target, at one penalty after another."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np
import scipy.sparse as sp

from fastml.kernels.linear.coordinates import Penalty
from fastml.linear._coordinates import gram
from fastml.linear._coordinates.losses import ByColumns, GramSquares, SmoothLoss
from fastml.linear._coordinates.products import Products, suits_gram
from fastml.linear._coordinates.solver import Optimum, Stop, gap_at, minimise
from fastml.linear._smooth.deviance import NORMAL, TargetRows
from fastml.linear._smooth.likelihood import Loss
from fastml.linear._squares.summary import Summary
from fastml.linear._squares.table import FLOAT64, Passes, Table
from fastml.runtime import cost, pieces, team

# Beside the weights that are not zero, so many others mostly serve for so many penalties, or for
# twice as many while the weights are few.
_FEWEST_CANDIDATES, _MOST_AHEAD = 400, 6
_BLOCK_VALUES, _COLUMNS_PER_PIECE = 1 << 19, 64


class Squares:
    """The problem of one target. Its penalties are for the sum of the errors, not their mean."""

    def __init__(self, smooth: SmoothLoss, means: np.ndarray, level: float) -> None:
        self._smooth, self._means, self._level = smooth, means, level

    @classmethod
    def of_summary(cls, summary: Summary) -> list["Squares"]:
        products, columns, means = summary.squared().centred(), summary.columns, summary.means()
        own = gram.GramQuadratic(products[:columns, :columns])
        return [
            cls(GramSquares(own, products[t, :columns], products[t, t]), means[:columns], means[t])
            for t in range(columns, len(means))
        ]

    @classmethod
    def of_table(cls, table: Passes) -> Iterable["Squares"]:
        if suits_gram(table):
            return cls.of_summary(Products.of(table).summary)
        assert isinstance(table, Table)
        return (WideSquares(table._replace(Y=y[:, None])) for y in table.Y.T)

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
        waiting = deque(penalties)
        while waiting:
            for optimum in self._next(waiting, theta, loss, stop):
                theta, loss = optimum.theta, optimum.loss
                yield optimum

    def _next(
        self, waiting: deque[Penalty], theta: np.ndarray, loss: Loss, stop: Stop
    ) -> Iterator[Optimum]:
        """The optima of one or more penalties, which it takes from the front."""
        yield minimise(self._smooth, waiting.popleft(), theta, stop, loss)

    def model(self, optimum: Optimum) -> tuple[np.ndarray, float]:
        coef = optimum.theta[0, :-1]
        return coef, self._level - self._means @ coef


class WideSquares(Squares):
    """By columns. On a dense table, the passes over all of them would take most of a path's time.

    So it follows several penalties on the Gram matrix of the likeliest columns, and one product
    then shows for how many of those no other column was needed.
    """

    _smooth: ByColumns

    def __init__(self, table: Table) -> None:
        level = np.average(table.Y[:, 0], weights=table.weights) * table.intercept
        self._table = table._replace(Y=table.Y - level)
        rows = TargetRows(table.X, self._table.Y[:, 0], table.weights, NORMAL, table.n_jobs)
        smooth = ByColumns(rows, table.intercept, squares=True)
        super().__init__(smooth, smooth.means, level)
        self._known = np.empty(0, int), np.empty((0, 0))  # some columns, and their products

    def _next(
        self, waiting: deque[Penalty], theta: np.ndarray, loss: Loss, stop: Stop
    ) -> Iterator[Optimum]:
        scale = stop.scale or 0
        left, support = len(waiting), int(np.count_nonzero(theta[0, :-1]))
        count = min(support + max(_FEWEST_CANDIDATES, support // 2), len(self._means))
        if count <= gram.MOST_WEIGHTS and not (stop.exact or sp.issparse(self._table.X)):
            urges = self._smooth.urges(theta[:, :-1], loss, waiting[0])[0]
            chosen = np.sort(np.argpartition(-urges, count - 1)[:count])
            ahead = list(islice(waiting, _MOST_AHEAD * (1 + (support < _FEWEST_CANDIDATES / 2))))
            for guess, own in zip(*self._guesses(chosen, ahead, theta, stop), strict=True):
                if (gap := gap_at(self._smooth, waiting[0], guess, own)) > stop.tol * scale:
                    theta, loss = guess, own
                    break
                waiting.popleft()
                yield Optimum(guess, own, gap, 1, True)
        if len(waiting) == left:
            yield from super()._next(waiting, theta, loss, stop)

    def _guesses(
        self, chosen: np.ndarray, penalties: list[Penalty], theta: np.ndarray, stop: Stop
    ) -> tuple[np.ndarray, list[Loss]]:
        """The optima of the `chosen` columns alone, and their losses and gradients in all."""
        table, X, weights = self._table, self._table.X, self._table.weights
        y, columns = table.Y[:, 0], self._smooth.transposed
        places = columns.places(chosen)
        rows = columns.rows[places].astype(FLOAT64, copy=False)  # centred
        weighted = y if weights is None else y * weights
        own = gram.GramQuadratic(self._products(chosen, rows))
        smooth = GramSquares(own, rows @ weighted, y @ weighted)
        optima = Squares(smooth, 0 * chosen, 0).path(penalties, stop, theta[0, chosen])
        coefs = np.array([optimum.theta[0, :-1] for optimum in optima])
        thetas = np.zeros((len(coefs), *theta.shape))
        thetas[:, 0, chosen], thetas[:, 0, -1] = coefs, -coefs @ self._means[chosen]
        errors = coefs @ rows - y - coefs @ (self._means - columns.centre)[chosen, None]
        slopes = errors if weights is None else errors * weights
        blocks = pieces.of_size(X.shape[1], 1 + _BLOCK_VALUES // len(X))
        threads = team.threads_for(table.n_jobs, cost.seconds(values=X.size))
        parts = pieces.each(lambda block: slopes @ X[:, block], blocks, threads)
        gradients = np.hstack([*parts, slopes.sum(1, keepdims=True)])
        return thetas, [*map(Loss, (slopes * errors).sum(1) / 2, gradients[:, None])]

    def _products(self, chosen: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of these columns, which `rows` hold. Most were chosen last time too, and are known."""
        (before, known), weights = self._known, self._table.weights
        kept = np.isin(chosen, before)
        places = np.searchsorted(before, chosen) * kept
        products = (
            known.take(places, 0).take(places, 1) if kept.any() else np.empty((len(rows),) * 2)
        )

        def multiply(run: slice) -> None:
            some = rows[new[run]]
            products[new[run]] = (some if weights is None else some * weights) @ rows.T

        new = np.flatnonzero(~kept)
        seconds = cost.seconds(products=len(new) * rows.size, itemsize=8)
        threads = team.threads_for(self._table.n_jobs, seconds)
        pieces.each(multiply, pieces.of_size(len(new), _COLUMNS_PER_PIECE), threads)
        products[:, new] = products[new].T
        self._known = chosen, products
        return products
