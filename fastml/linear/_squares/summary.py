"""All that least squares needs to know about some rows, in a form that merges with more."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastml.kernels.summaries.gram import centred

EPSILON = float(np.finfo(np.float64).eps)


class Summary(NamedTuple):
    """The rows Z = sqrt(weights) * [1, [X, Y] - origin], as Z'Z or as a root R with R'R = Z'Z.

    The Gram matrix is several times faster to get, but squares the condition number.
    """

    matrix: np.ndarray
    is_root: bool
    origin: np.ndarray  # near the means; zero without an intercept
    columns: int  # of X
    intercept: bool
    total: float  # the sum of the weights
    rounding: float  # the relative precision of the data

    def shift(self) -> np.ndarray:
        """The centre of [X, Y], less the origin."""
        if not self.intercept:
            return np.zeros(len(self.origin))
        sums = self.matrix[:, 0] @ self.matrix if self.is_root else self.matrix[0]
        return sums[1:] / sums[0]

    def means(self) -> np.ndarray:
        """The centre of [X, Y]: their weighted means, or zero without an intercept."""
        return self.origin + self.shift()

    def centred(self, n_jobs: int | None = 1) -> np.ndarray:
        """A new Gram matrix or root, of [X, Y] about their centre."""
        rows = self.matrix if self.is_root else self.matrix[1:]
        return centred(rows, self.shift(), n_jobs=n_jobs)

    def intercepts(
        self, coef: np.ndarray, targets: np.ndarray, kept: np.ndarray | None = None
    ) -> np.ndarray:
        """Those that go with `coef`, of all columns or the `kept` ones. `targets` are in [X, Y]."""
        means = self.means()
        return means[targets] - means[slice(self.columns) if kept is None else kept] @ coef

    def noise(self, lengths: np.ndarray) -> np.ndarray:
        """How far rounding may have moved each centred column of X, given their `lengths`.

        The data was rounded at its uncentred size, and a factorisation adds errors of its own.
        """
        offsets = np.abs(self.means()[: self.columns]) * np.sqrt(self.total)
        own = 8 * EPSILON * (1 + np.sqrt(self.columns))
        return (2 * self.rounding + own) * lengths + self.rounding / 2 * offsets

    def singular_values(self) -> np.ndarray:
        """Those of the centred X, the largest first."""
        centred = self.centred()[:, : self.columns]
        if self.is_root:
            return np.linalg.svdvals(centred)
        return np.sqrt(np.linalg.eigvalsh(centred[: self.columns])[::-1].clip(0))

    def squared(self) -> "Summary":
        """The same rows as a Gram matrix."""
        if self.is_root:
            return self._replace(matrix=self.matrix.T @ self.matrix, is_root=False)
        return self

    def merge(self, other: "Summary") -> "Summary":
        """The summary of both sets of rows, which must have one origin."""
        is_root = self.is_root or other.is_root
        if is_root:
            roots = (s.matrix if s.is_root else root_of(s.matrix) for s in (self, other))
            matrix = stacked(*roots)
        else:
            matrix = self.matrix + other.matrix
        total, rounding = self.total + other.total, max(self.rounding, other.rounding)
        return self._replace(matrix=matrix, is_root=is_root, total=total, rounding=rounding)


def stacked(*roots: np.ndarray) -> np.ndarray:
    """One root for the rows of several, with no more rows than columns."""
    rows = np.vstack(roots)
    return triangle(rows) if len(rows) > rows.shape[1] else rows


def triangle(rows: np.ndarray) -> np.ndarray:
    """The R of their QR factorisation."""
    return np.asarray(np.linalg.qr(rows, "r"))


def root_of(gram: np.ndarray) -> np.ndarray:
    """A root of a Gram matrix, with as many rows as its rank."""
    lengths = np.sqrt(gram.diagonal())
    divisors = np.where(lengths > 0, lengths, 1)
    upper, order, rank, _ = lapack.dpstrf(gram / divisors / divisors[:, None])
    return np.triu(upper[:rank])[:, np.argsort(order)] * lengths
