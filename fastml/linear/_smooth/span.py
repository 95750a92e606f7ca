"""Coordinates for the span of the rows, for a dense X with more columns than rows.

A weight outside the span changes no score and only adds to the penalty. So logistic regression has
the same optimum on the rows' coordinates in an orthonormal basis, which are few enough to whiten.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from fastml.kernels.summaries.gram import row_products
from fastml.linear._smooth.likelihood import RowSurvey
from fastml.linear._smooth.problem import NARROW, WIDE, SolverSettings

_EPSILON = np.finfo(np.float64).eps
_ERROR = 1e-6  # rounding in the rows' products, as a share of the penalty or of their least pivot

# Past `NARROW` rows the basis is dear. It repays where a column's variance is so many times the
# median, for then the diagonal alone is a poor preconditioner.
_UNLIKE = 100


class Span(NamedTuple):
    """X = centre + coordinates basis', where `lift` multiplies by the basis."""

    coordinates: np.ndarray
    centre: np.ndarray
    lift: Callable[[np.ndarray], np.ndarray]

    def expand(self, theta: np.ndarray) -> np.ndarray:
        """From weights for the coordinates to weights for the columns."""
        coef = self.lift(theta[:, :-1].T).T
        return np.c_[coef, theta[:, -1] - coef @ self.centre]


def suits(summary: RowSurvey, settings: SolverSettings) -> bool:
    (rows, columns), variances = summary.shape, summary.moments.variances
    if summary.sparse or settings.plain or columns <= max(rows, NARROW) or not variances.any():
        return False
    return rows <= NARROW or (
        rows <= WIDE and variances.max() > _UNLIKE * np.median(variances[variances > 0])
    )


def span_of(
    X: np.ndarray,
    weights: np.ndarray | None,
    summary: RowSurvey,
    settings: SolverSettings,
    n_jobs: Any,
) -> Span:
    """By a Cholesky factor of the rows' products if that is accurate enough, or else by QR."""
    centre = summary.moments.means * settings.intercept
    Z = X - centre
    if weights is not None:
        Z[weights == 0] = 0
    products = row_products(Z, None, Z.dtype, n_jobs)
    if not np.isfinite(trace := products.trace()):
        raise ValueError("The squares of X overflow. Scale the data.")
    upper, pivots, rank, _ = lapack.dpstrf(products)
    most = (len(X) if weights is None else np.count_nonzero(weights)) - settings.intercept
    rank = min(rank, most)
    upper, order = np.triu(upper[:rank]), pivots - 1
    least = upper[-1, rank - 1] ** 2 if rank == most else 0
    penalty = settings.penalty / (1 if weights is None else weights.max())
    if not (rank and _EPSILON * trace <= _ERROR * max(penalty, least)):
        return _by_reflections(Z.T, centre)

    def lift(w: np.ndarray) -> np.ndarray:
        mixture = np.zeros((len(X), w.shape[1]))
        mixture[order[:rank]] = solve_triangular(upper[:, :rank], w)
        return Z.T @ mixture

    return Span(np.ascontiguousarray(upper.T[np.argsort(order)]), centre, lift)


def _by_reflections(columns: np.ndarray, centre: np.ndarray) -> Span:
    """With the longest columns first, the rounding of each step is that of the columns left."""
    squares = np.einsum("ji,ji->j", columns, columns)
    longest = np.argsort(-squares, kind="stable")
    basis, upper, order = qr(columns[longest], mode="economic", pivoting=True, overwrite_a=True)
    left = np.sqrt(np.cumsum(squares[longest[::-1]])[::-1][: len(upper)])
    rank = max(1, np.cumprod(np.abs(upper.diagonal()) > 16 * _EPSILON * left).sum())
    basis, coordinates = basis[np.argsort(longest), :rank], upper[:rank].T[np.argsort(order)]
    return Span(np.ascontiguousarray(coordinates), centre, lambda w: basis @ w)
