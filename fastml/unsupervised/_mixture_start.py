"""Where expectation-maximisation begins: the user's parameters, and guesses at the rest."""

from typing import Any

import numpy as np
from scipy.linalg import lapack
from sklearn.cluster import kmeans_plusplus

from fastml._fitting.arrays import checked_array
from fastml.kernels.summaries.gram import rough_centre
from fastml.unsupervised._em import Mixture, Solver
from fastml.unsupervised.kmeans import KMeans


def covariance_shape(kind: str, count: int, columns: int) -> tuple[int, ...]:
    return {
        "full": (count, columns, columns),
        "tied": (columns, columns),
        "diag": (count, columns),
        "spherical": (count,),
    }[kind]


def given_parts(model: Any, columns: int) -> dict[str, np.ndarray]:
    """The fields of a `Mixture` that the model's `*_init` parameters fix."""
    count, parts = model.n_components, {}
    if model.weights_init is not None:
        weights = checked_array(model, "weights_init", (count,), "finite and at least 0")
        if abs(weights.sum() - 1) > 1e-6:
            raise ValueError(f"weights_init should be normalized, but sums to {weights.sum():g}.")
        parts["weights"] = weights.copy()
    if model.means_init is not None:
        parts["means"] = checked_array(model, "means_init", (count, columns)).copy()
    if model.precisions_init is None:
        return parts
    shape = covariance_shape(model.covariance_type, count, columns)
    if model.covariance_type in ("diag", "spherical"):
        precisions = checked_array(model, "precisions_init", shape, "finite and positive")
        return {**parts, "covariances": 1 / precisions, "factors": np.sqrt(precisions)}
    precisions = checked_array(model, "precisions_init", shape)
    factors = np.array([_upper_factor(p) for p in precisions.reshape(-1, columns, columns)])
    return {**parts, "covariances": np.linalg.inv(precisions), "factors": factors.reshape(shape)}


def start(
    solver: Solver, count: int, method: str, given: dict[str, Any], rng: np.random.RandomState
) -> Mixture:
    if given.keys() >= {"weights", "means", "factors"}:
        return Mixture(solver.kind, **given)
    if "factors" in given:  # the guessed covariances are dropped, so they need not be invertible
        masses, means, _ = solver.moments(*_first_shares(solver, count, method, rng))
        return Mixture(solver.kind, **{"weights": masses / masses.sum(), "means": means, **given})
    return solver.maximise(*_first_shares(solver, count, method, rng))._replace(**given)


def _first_shares(
    solver: Solver, count: int, method: str, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Each component's shares of the rows, and a guess at its mean."""
    X, weights = solver.X, solver.row_weights
    if method == "random":
        draws = rng.uniform(size=(len(X), count))
        return (draws / draws.sum(1, keepdims=True)).T, np.tile(rough_centre(X), (count, 1))
    if method == "kmeans":
        clusters = KMeans(count, n_init=1, random_state=rng, n_jobs=solver.n_jobs)
        clusters.fit(X, sample_weight=weights)
        return clusters.labels_ == np.arange(count)[:, None], clusters.cluster_centers_
    if method == "k-means++":
        centred = X - rough_centre(X)
        _, rows = kmeans_plusplus(centred, count, sample_weight=weights, random_state=rng)
    else:
        rows = rng.choice(len(X), count, False, None if weights is None else weights / len(X))
    return np.arange(len(X)) == rows[:, None], X[rows]


def _upper_factor(precision: np.ndarray) -> np.ndarray:
    """The upper triangular F with F F' = precision: Cholesky's factor, from the other corner."""
    lower, failed = lapack.dpotrf(precision[::-1, ::-1], lower=True)
    scales = np.sqrt(np.abs(precision.diagonal()))
    if failed or (abs(precision - precision.T) > 1e-5 * np.outer(scales, scales)).any():
        raise ValueError("precisions_init should be symmetric, positive-definite.")
    return lower[::-1, ::-1]
