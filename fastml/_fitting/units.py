"""Noticing a fit that the units of a column or of the target have defeated.

Odd units alone are ordinary, as with pixels up to 255, and so is a poor fit alone. So where units
are odd, the model meets a rival that has no units: ridge regression on standardised columns, from
a sample of the rows. A model that does far worse, on rows that only it has seen, has failed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from fastml._fitting.alerts import warn
from fastml._fitting.columns import column_name, fitted_labels
from fastml.runtime import blas

_GLANCED_ROWS = 64
_PROBED_ROWS, _LEAST_ROWS, _PROBED_VALUES = 1024, 12, 1 << 20
_SPARSE_COLUMNS, _RIVAL_COLUMNS, _MULTIPLIED_COLUMNS = 256, 64, 16
# "Far worse": by this share of the loss of a constant, and by so many standard errors.
_SHARE, _STANDARD_ERRORS = 0.25, 3


class Range(NamedTuple):
    """The values that a kind of fit copes with."""

    least_spread: float
    most_size: float
    most_size_by_spread: float


GRADIENT_STEPS = Range(0.02, 100, 50)
PENALTIES = Range(0.02, np.inf, np.inf)  # an exact solver, whose penalty silences a tiny column
_TARGETS = Range(0.1, 10, 50)


class Probe(NamedTuple):
    """Some training rows. The targets are class numbers if they are integers."""

    features: Any
    targets: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray | None = None
    curved: bool = False  # whether the model can learn products of columns, as the rival then does


def check_units(
    estimator: Any,
    X: Any,
    targets: np.ndarray,
    weights: np.ndarray | None,
    predict: Callable[[Any], np.ndarray],
    sound: Range = GRADIENT_STEPS,
) -> None:
    """For a fitted model of a table. `predict` takes rows of X, and answers as `targets` do."""
    real = targets.dtype.kind == "f" and sound is GRADIENT_STEPS
    if cause := odd_units(estimator, X, targets if real else None, sound):
        rows = probed_rows(X.shape[0], X.size // X.shape[0])
        probe = Probe(
            X[rows], targets[rows], predict(X[rows]), weights if weights is None else weights[rows]
        )
        warn_if_defeated(estimator, cause, probe)


def odd_units(estimator: Any, X: Any, y: Any, sound: Range = GRADIENT_STEPS) -> str:
    """A description of the oddest column and of an odd real target, with the cure; or nothing."""
    found = []
    if y is not None and (odd := _oddest(y, _TARGETS)):
        found.append(
            f"y runs from {odd[1]:.4g} to {odd[2]:.4g}. Standardise it, as with "
            "TransformedTargetRegressor(model, transformer=StandardScaler())."
        )
    if X is not None and (odd := _oddest(X, sound)):
        found.append(
            f"Column {column_name(fitted_labels(estimator), odd[0])} of X runs from {odd[1]:.4g} "
            f"to {odd[2]:.4g}. Standardise X, as with make_pipeline(StandardScaler(), model)."
        )
    return " ".join(found)


def probed_rows(rows: int, values_per_row: int) -> np.ndarray:
    size = min(_PROBED_ROWS, max(_GLANCED_ROWS, _PROBED_VALUES // max(1, values_per_row)), rows)
    return np.random.default_rng(0).choice(rows, size, replace=False)


def warn_if_defeated(estimator: Any, cause: str, probe: Probe) -> None:
    with blas.single_threaded(), np.errstate(all="ignore"):
        defeated = _is_defeated(probe)
    if defeated:
        warn(
            f"{type(estimator).__name__} fits its own training rows far worse than a simple model "
            f"of standardised data does. The likely cause is the units. {cause}",
            ConvergenceWarning,
        )


def _oddest(X: Any, sound: Range) -> tuple[int, float, float] | None:
    """A column outside the range, with its ends, judged by a few rows."""
    values, columns = _dense(X[:: X.shape[0] // _GLANCED_ROWS | 1])
    with np.errstate(all="ignore"):
        low, high = values.min(0).astype(float), values.max(0).astype(float)
        size, spread = np.maximum(high, -low), high - low
        excess = np.maximum(size / sound.most_size, size / spread / sound.most_size_by_spread)
        excess = np.where(spread > 0, np.maximum(excess, sound.least_spread / spread), 0)
    if not (excess > 1).any():
        return None
    # A column that is mostly zero, such as a corner pixel, is rare and not small.
    excess[(size < 1) & (2 * np.count_nonzero(values, 0) < len(values))] = 0
    at = excess.argmax()
    return (columns[at], low[at], high[at]) if excess[at] > 1 else None


def _dense(X: Any) -> tuple[np.ndarray, Any]:
    """Flat rows, and the numbers of their columns. Of a sparse X, those with the most mass."""
    if not sp.issparse(X):
        return X.reshape(len(X), -1), range(X.size // len(X))
    used, places = np.unique(X.indices, return_inverse=True)
    kept = np.argsort(-np.bincount(places, abs(X.data.astype(float))))[:_SPARSE_COLUMNS]
    narrow = sp.csr_array((X.data, places, X.indptr), (X.shape[0], len(used)))
    return narrow[:, kept].toarray(), used[kept]


def _is_defeated(probe: Probe) -> bool:
    weights = np.ones(len(probe.targets)) if probe.weights is None else probe.weights
    rows = np.flatnonzero(weights)
    if len(rows) < _LEAST_ROWS:
        return False
    train, test = rows[::2], rows[1::2]
    features, weights = _dense(probe.features)[0].astype(float), weights / weights.max()
    if probe.curved:
        few = features[:, :_MULTIPLIED_COLUMNS] - features[:, :_MULTIPLIED_COLUMNS].mean(0)
        left, right = np.triu_indices(few.shape[1])
        features = np.hstack([features, few[:, left] * few[:, right]])
    if probe.targets.dtype.kind == "f":
        Y = probe.targets.reshape(len(weights), -1).astype(float)
        guesses = [probe.predicted.reshape(Y.shape), *_rivals(features, Y, weights, train)]
        own, constant, rival = (((guess - Y) ** 2).sum(1)[test] for guess in guesses)
    else:
        classes, codes, counts = np.unique(probe.targets, return_inverse=True, return_counts=True)
        scores = _rivals(features, np.eye(len(classes))[codes], weights, train)
        guesses = [probe.predicted, *(classes[score.argmax(1)] for score in scores)]
        own, constant, rival = (1.0 * (guess != probe.targets)[test] for guess in guesses)
        if (own - rival) @ (1 / counts[codes[test]]) <= 0:  # class weights meant those mistakes
            return False
    share = weights[test] / weights[test].mean()
    gaps = share * (own - min(constant, rival, key=share.dot))
    doubt = _STANDARD_ERRORS * gaps.std() / np.sqrt(len(test))
    return bool(gaps.mean() > max(doubt, _SHARE * (share * constant).mean()))


def _rivals(
    X: np.ndarray, Y: np.ndarray, weights: np.ndarray, train: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every row's prediction by a constant and by a ridge regression, from the rows `train`."""
    shares = weights[train] / weights[train].sum()
    level, Z = shares @ Y[train], X - shares @ X[train]
    Z = np.nan_to_num(Z / np.sqrt(shares @ Z[train] ** 2), posinf=0, neginf=0)
    slopes = (Z[train].T * shares) @ (Y[train] - level)
    best = np.argsort(-(slopes**2).sum(1))[: min(_RIVAL_COLUMNS, len(train) // 3)]
    Z = Z[:, best]
    products = (Z[train].T * shares) @ Z[train] + np.eye(len(best)) / len(train)
    return np.broadcast_to(level, Y.shape), level + Z @ np.linalg.solve(products, slopes[best])
