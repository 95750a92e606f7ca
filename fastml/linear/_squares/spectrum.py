"""The singular value decomposition of the centred X, which solves every penalty at once."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from fastml.linear._squares.summary import EPSILON, Summary

# Columns whose lengths differ by more than this factor would lose too much in a plain SVD.
_UNLIKE = 1e7


class Spectrum(NamedTuple):
    """X = U diag(singular) vectors', without the directions that are only rounding."""

    singular: np.ndarray
    vectors: np.ndarray  # (columns, rank)
    projections: np.ndarray  # U'Y
    rest: np.ndarray  # the squared length of each target outside the span of U
    means: np.ndarray  # of [X, Y]

    def coordinates(self, alpha: float) -> np.ndarray:
        """The ridge coefficients in the basis `vectors`."""
        return self.projections * (self.singular / (self.singular**2 + alpha))[:, None]

    def coefficients(self, alpha: float) -> np.ndarray:
        return self.vectors @ self.coordinates(alpha)

    def squares(self, alpha: float) -> np.ndarray:
        """The residuals' weighted sum of squares."""
        return self.rest + (alpha / (self.singular**2 + alpha)) ** 2 @ self.projections**2


def from_gram(summary: Summary, alpha: float, limit: float, largest: float) -> Spectrum | None:
    """None if at a penalty of `alpha` the relative error could exceed `limit`.

    `largest` is the largest sum of squares that was rounded on the way to the matrix.
    """
    columns, centred = summary.columns, summary.centred()
    if not np.isfinite(centred).all():
        return None
    values, vectors = np.linalg.eigh(centred[:columns, :columns])
    error = EPSILON * max(values[-1], largest)
    if not 0 < error <= limit * (values[0] + alpha):
        return None
    first = np.searchsorted(values, 4 * error)
    singular, vectors = np.sqrt(values[first:]), vectors[:, first:]
    projections = vectors.T @ centred[:columns, columns:] / singular[:, None]
    rest = (centred.diagonal()[columns:] - np.sum(projections**2, 0)).clip(0)
    return Spectrum(singular, vectors, projections, rest, summary.means())


def from_root(summary: Summary) -> Spectrum:
    X, Y = np.split(summary.centred(), [summary.columns], axis=1)
    lengths = np.hypot.reduce(X, axis=0, initial=0)
    if not np.isfinite(np.hypot.reduce(lengths) ** 2):
        raise FloatingPointError("The squares of X overflow float64. Scale it down.")
    cut = EPSILON * 4 * np.sqrt(max(X.shape))
    real = lengths > summary.noise(lengths)
    if lengths.max() > _UNLIKE * lengths.min(where=real, initial=np.inf):
        left, singular, right = _graded_svd(X, np.where(real, lengths, 0), cut)
        rank = np.count_nonzero(singular**2)
    else:
        left, singular, right = np.linalg.svd(X, full_matrices=False)
        rank = np.sum(singular > singular[0] * cut)
    projections = left[:, :rank].T @ Y
    rest = np.sum((Y - left[:, :rank] @ projections) ** 2, 0)
    return Spectrum(singular[:rank], right[:rank].T, projections, rest, summary.means())


def _graded_svd(X: np.ndarray, lengths: np.ndarray, cut: float) -> tuple[np.ndarray, ...]:
    """The rank is decided on unit columns, and Jacobi's method keeps the short ones' digits."""
    basis, upper, order = qr(X / np.where(lengths, lengths, np.inf), mode="economic", pivoting=True)
    rank = np.sum(np.abs(upper.diagonal()) > 4 * cut)
    rows = upper[:rank, np.argsort(order)] * lengths
    # LAPACK's job "F" suits rows and columns of any scale.
    singular, right, left, work, _, failed = lapack.dgejsv(rows.T, joba=2, jobr=0)
    if failed:
        raise FloatingPointError("The decomposition of X did not converge. Scale the columns.")
    singular *= work[0] / work[1]

    # A long column's part in a short direction is tiny, yet its digits count. They come from
    # right = pinv(rows) left singular, by a QR factorisation that takes the longest first.
    longest = np.argsort(-lengths, kind="stable")
    q, r, pivots = qr(rows.T[longest], mode="economic", pivoting=True)
    tiny = q[np.argsort(longest)] @ solve_triangular(r, left[pivots], trans="T") * singular
    right = np.where(lengths[:, None] > _UNLIKE * singular, tiny, right)
    return basis[:, :rank] @ left, singular, right.T
