"""The singular value decomposition of the centred X, which solves every penalty at once."""

from typing import NamedTuple

import numpy as np

from fastml.linear._squares.summary import EPSILON, Summary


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
    left, singular, right = np.linalg.svd(X, full_matrices=False)
    if singular[0] > np.sqrt(np.finfo(np.float64).max):
        raise FloatingPointError("The squares of X overflow float64. Scale it down.")
    rank = np.sum(singular > singular[0] * EPSILON * 4 * np.sqrt(max(X.shape)))
    projections = left[:, :rank].T @ Y
    rest = np.sum((Y - left[:, :rank] @ projections) ** 2, 0)
    return Spectrum(singular[:rank], right[:rank].T, projections, rest, summary.means())
