"""What both kinds of discriminant analysis need: the classes' means and shrunk covariances."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from fastml._fitting.arrays import checked_array
from fastml._fitting.inputs import check_dense_X
from fastml._fitting.targets import check_labels, encode_labels, find_classes
from fastml.kernels.summaries.gram import column_products
from fastml.kernels.summaries.moments import Moments, column_moments
from fastml.runtime import pieces

# A class's rows are gathered this many values at a time.
VALUES_PER_BLOCK = 1 << 23

CONSTRAINTS: dict[str, Any] = {
    "shrinkage": [StrOptions({"auto"}), Interval(Real, 0, 1, closed="both"), None],
    "priors": ["array-like", None],
    "store_covariance": ["boolean"],
    "tol": [Interval(Real, 0, None, closed="left")],
    "covariance_estimator": [HasMethods("fit"), None],
    "n_jobs": [Integral, None],
}


class Group(NamedTuple):
    """Some rows of X."""

    X: np.ndarray
    rows: np.ndarray
    mean: np.ndarray

    def blocks(self) -> Iterator[np.ndarray]:
        for part in pieces.of_size(len(self.rows), -(-VALUES_PER_BLOCK // self.X.shape[1])):
            yield self.X[self.rows[part]]

    def covariance(self, n_jobs: int | None) -> np.ndarray:
        """Multiplied in float64 whatever X is, because its small eigenvalues will be divided by."""
        products: Any = sum(
            column_products(block, self.mean, None, np.dtype(np.float64), n_jobs)
            for block in self.blocks()
        )
        return products[1:, 1:] / len(self.rows)


def read_classes(model: Any, X: Any, y: Any) -> tuple[list[Group], Moments]:
    """Check the input, and set the model's `classes_`, `priors_` and `means_`."""
    _check_options(model)
    X = check_dense_X(model, X, reset=True)
    labels = check_labels(y, len(X))
    model.classes_ = find_classes(labels)
    codes = encode_labels(labels, model.classes_)
    counts = np.bincount(codes)
    moments = column_moments(X, None, codes, len(counts), model.n_jobs, round_up=True)
    if not np.isfinite(moments.variances).all():
        raise ValueError("The variance of a column of X overflows; scale the data.")
    model.means_, model.priors_ = moments.means, counts / len(X)
    if model.priors is not None:
        model.priors_ = model._given_priors("priors")
    members = np.split(np.argsort(codes, kind="stable"), counts.cumsum()[:-1])
    return [Group(X, *pair) for pair in zip(members, moments.means, strict=True)], moments


def estimate(model: Any, group: Group) -> np.ndarray:
    """The group's covariance, by the model's `covariance_estimator` or with its `shrinkage`."""
    if model.covariance_estimator is not None:
        fitted = clone(model.covariance_estimator, safe=False)
        fitted.fit(group.X[group.rows])
        if not hasattr(fitted, "covariance_"):
            raise ValueError(f"{type(fitted).__name__} does not have a covariance_ attribute.")
        return checked_array(fitted, "covariance_", 2 * group.mean.shape)
    covariance = group.covariance(model.n_jobs)
    if model.shrinkage != "auto":
        return _shrunk(covariance, model.shrinkage) if model.shrinkage else covariance
    scales = spreads(covariance.diagonal())
    units = np.outer(scales, scales)
    correlation = covariance / units
    return _shrunk(correlation, _ledoit_wolf(group, scales, correlation)) * units


def spreads(variances: np.ndarray) -> np.ndarray:
    """Standard deviations, with 1 for a constant column."""
    return np.sqrt(np.where(variances > 0, variances, 1))


def _shrunk(covariance: np.ndarray, amount: float) -> np.ndarray:
    return (1 - amount) * covariance + amount * _sphere(covariance)


def _sphere(covariance: np.ndarray) -> np.ndarray:
    return covariance.diagonal().mean() * np.eye(len(covariance))


def _ledoit_wolf(group: Group, scales: np.ndarray, correlation: np.ndarray) -> float:
    """The estimate's own squared error, as a share of its squared distance from the sphere."""
    count, fourth_powers = len(group.rows), 0.0
    for block in group.blocks():
        z = block - group.mean
        z /= scales
        fourth_powers += (np.einsum("ij,ij->i", z, z) ** 2).sum()
    error = (fourth_powers / count - (correlation**2).sum()) / count
    distance = ((correlation - _sphere(correlation)) ** 2).sum()
    return float(np.clip(error / distance, 0, 1)) if distance else 0.0


def _check_options(model: Any) -> None:
    if model.solver == "svd" and model.shrinkage is not None:
        raise NotImplementedError("shrinkage not supported with 'svd' solver; use solver='eigen'.")
    if model.covariance_estimator is not None:
        if model.solver == "svd":
            raise ValueError("covariance_estimator needs another solver; use solver='eigen'.")
        if model.shrinkage:
            raise ValueError("Only one of covariance_estimator and shrinkage can be set.")
