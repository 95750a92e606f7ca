"""The likelihood of a Tweedie model, as half its deviance. Least squares is the one of power 0."""

import math
from typing import Any

import numpy as np
from scipy.special import xlogy

from fastml.kernels.linear.deviance import Family, RowDerivatives, deviance
from fastml.linear._smooth.likelihood import LikelihoodRows, Loss

NORMAL = Family(0.0, False)


class TargetRows(LikelihoodRows):
    """With float64 targets `y` in the family's range."""

    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        weights: np.ndarray | None,
        family: Family,
        n_jobs: int | None = None,
        first_row: int = 0,
    ) -> None:
        total = len(y) if weights is None else weights.sum()
        super().__init__(X, weights, np.array([total], float), n_jobs, first_row)
        self._y, self._family = y, family
        self._centre = self.summary.moments.means * (not self.summary.sparse)
        self._rows, self._rows_at = RowDerivatives(*np.empty((2, len(y)))), np.empty(0)
        self._constant = 0.0 if family == NORMAL else self._sum(_in_y_alone(y, family.power))

    def target_total(self) -> float:
        return self._sum(self._y)

    def loss(self, theta: np.ndarray) -> Loss:
        if not np.array_equal(theta, self._rows_at):
            self._rows_at, data = np.empty(0), (self.X, self._y, self._weights, self._family)
            self._sums = deviance(*data, theta[0], self._centre, self._rows, self.n_jobs)
            self._rows_at = theta.copy()
        value, gradient = self._sums
        return Loss(math.inf if math.isnan(value) else value + self._constant, np.array([gradient]))

    def by_row(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        slopes, curvatures = self._derivatives(theta)
        return slopes[None].copy(), curvatures[None].copy(), np.empty((0, len(slopes)))

    def _score_curvature(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        curvatures = self._derivatives(theta).curvatures
        return curvatures.sum().reshape(1, 1), curvatures

    def _derivatives(self, theta: np.ndarray) -> RowDerivatives:
        self.loss(theta)
        return self._rows

    def _sum(self, values: np.ndarray) -> float:
        return float(values.sum() if self._weights is None else (self._weights * values).sum())


def _in_y_alone(y: np.ndarray, power: float) -> np.ndarray:
    """What makes the loss of a perfect prediction 0."""
    if power == 1:
        return xlogy(y, y) - y
    if power == 2:
        return -np.log(y) - 1
    return np.maximum(y, 0) ** (2 - power) / ((1 - power) * (2 - power))


def require_range(y: np.ndarray, power: float, model: str, first_row: int = 0) -> None:
    outside = y <= 0 if power >= 2 else (y < 0) & (power > 0)
    if outside.any():
        row, bound = outside.argmax(), "above 0" if power >= 2 else "of at least 0"
        cure = " For amounts that may be 0, use TweedieRegressor(power=1.5)." * bool(y[row] == 0)
        raise ValueError(
            f"y is {y[row]:g} in row {first_row + row}, but {model} needs targets {bound}.{cure}"
        )
