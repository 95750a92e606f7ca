"""Standard errors, p-values and intervals for an unpenalised linear model."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.utils import check_scalar

from fastml._fitting.atomic import snapshot
from fastml._fitting.columns import fitted_labels
from fastml._fitting.inputs import check_X
from fastml._fitting.targets import check_sample_weight
from fastml.linear._fisher import Estimate, estimate
from fastml.runtime import blas


class Interval(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True, repr=False, eq=False)
class Inference:
    """What `inference` returns. Each array has the intercept first, if the model has one.

    Attributes
    ----------
    names : list of str
    coef, stderr, statistic, pvalue : ndarray
        `statistic` is `coef / stderr`, and the p-value is two-sided.
    lower, upper : ndarray
        The ends of the confidence interval at `level`.
    covariance : ndarray of shape (len(coef), len(coef))
    """

    names: list[str]
    coef: np.ndarray
    stderr: np.ndarray
    statistic: np.ndarray
    pvalue: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    covariance: np.ndarray
    level: float
    _title: str
    _critical: float
    _estimate: Estimate
    _root: np.ndarray  # of the covariance, for the centred columns
    _model: Any

    def prediction_interval(self, X: ArrayLike, weights: ArrayLike | None = None) -> Interval:
        """For least squares: the range in which each new row's y falls, with probability `level`.

        `weights` are the new rows' precisions, by default 1.
        """
        found = self._estimate
        if not found.family.is_least_squares:
            raise ValueError("prediction_interval is for least squares only.")
        X = check_X(self._model, X, reset=False)
        precisions = check_sample_weight(weights, X.shape[0])
        with blas.single_threaded(), np.errstate(divide="ignore"):
            doubts = [np.square(rows @ self._root).sum(1) for _, rows in found.centred(X)]
            noise = found.dispersion / (1 if precisions is None else precisions)
            means, reach = found.scores(X), self._critical * np.sqrt(np.concatenate(doubts) + noise)
        return Interval(means - reach, means + reach)

    def __repr__(self) -> str:
        tail = 50 * (1 - self.level)
        rows = [["", "coef", "stderr", "statistic", "p-value", f"{tail:g}%", f"{100 - tail:g}%"]]
        columns = self.coef, self.stderr, self.statistic, self.pvalue, self.lower, self.upper
        for name, *values in zip(self.names, *columns, strict=True):
            rows.append([name, *(f"{value:.4g}" for value in values)])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = (
            "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows
        )
        return "\n".join([self._title, *lines])


def inference(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    covariance: str = "classical",
    level: float = 0.95,
) -> Inference:
    """A table of a model's coefficients, with their errors, p-values and confidence intervals.

    Parameters
    ----------
    model : fitted estimator
        Least squares, logistic regression of two classes or a generalised linear model, with no
        penalty. Its coefficients are first refined to the exact optimum; it does not change.
    X, y : array-like
        The rows that it was fitted on.
    weights : array of shape (n_samples,), optional
        The `sample_weight` of that fit. Here they are precisions and not repeats, as in
        statsmodels' WLS. Rows of weight 0 are left out.
    covariance : {"classical", "HC3"}
        "HC3" holds where the noise differs from row to row. As in statsmodels, it corrects for
        each row's leverage in least squares only, and is the plain sandwich for other models.
    level : float
        Of the intervals.
    """
    if covariance not in ("classical", "HC3"):
        raise ValueError(f"covariance is {covariance!r}; choose 'classical' or 'HC3'.")
    if not 0 < check_scalar(level, "level", Real) < 1:
        raise ValueError(f"level is {level}; give a share between 0 and 1, such as 0.95.")
    with blas.single_threaded(), np.errstate(all="ignore"):
        found = estimate(model, X, y, weights)
        root = (
            found.robust_root() if covariance == "HC3" else found.root * math.sqrt(found.dispersion)
        )
        own = found.uncentred(root)
        coef, stderr = found.uncentred(found.theta), np.linalg.norm(own, axis=1)
        statistic = coef / stderr
    exact = found.family.is_least_squares and covariance == "classical"
    distribution = stats.t(found.freedom) if exact else stats.norm
    critical = distribution.isf((1 - level) / 2)
    names = fitted_labels(model) or [f"x{column}" for column in range(model.n_features_in_)]
    return Inference(
        ["intercept"] * bool(model.fit_intercept) + [*map(str, names)],
        coef,
        stderr,
        statistic,
        2 * distribution.sf(np.abs(statistic)),
        coef - critical * stderr,
        coef + critical * stderr,
        own @ own.T,
        level,
        f"{type(model).__name__} on {found.rows:,} rows, with {covariance} errors",
        critical,
        found,
        root,
        snapshot(model),
    )
