"""Kernel sums in tiles, and the perceptron's epochs on them. No matrix outgrows a tile."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from fastml._fitting.inputs import Matrix
from fastml.kernels.linear.kernel_perceptron import correct_block
from fastml.runtime import blas, cost, pieces, team

# The side of a tile: enough for a matrix product to near its peak, and half a megabyte of cache.
BLOCK = 256


class Kernel(NamedTuple):
    """`(gamma x.z + coef0) ** degree`, or `exp(-gamma |x - z|²)` if `radial`."""

    radial: bool
    gamma: float
    coef0: float
    degree: int
    centre: np.ndarray  # taken from dense rows first: distances far from zero would lose digits

    def prepare(self, X: Matrix, centred: bool) -> Matrix:
        return X - self.centre if self.radial and centred else X.astype(np.float64, copy=False)

    def tile(self, A: Matrix, B: Matrix) -> np.ndarray:
        """The kernel of each pair of prepared rows."""
        K = safe_sparse_dot(A, B.T, dense_output=True)
        if not self.radial:
            base = self.gamma * K + self.coef0
            K = base.copy()
            for _ in range(self.degree - 1):  # far faster than a general power
                K *= base
            return K
        K *= 2 * self.gamma
        K -= self.gamma * row_norms(A, squared=True)[:, None]
        K -= self.gamma * row_norms(B, squared=True)
        return np.exp(np.minimum(K, 0, out=K), out=K)

    def sums(self, X: Matrix, support: Matrix, dual: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """`K(X, support) @ dual.T`, for `dual` (models, support rows). Overflow raises."""
        scores = np.zeros((X.shape[0], len(dual)))
        dense = not (sp.issparse(X) or sp.issparse(support))
        per_pair = cost.seconds(values=5, products=X.size / X.shape[0], itemsize=8)
        threads = team.threads_for(n_jobs, X.shape[0] * min(BLOCK, dual.shape[1]) * per_pair)
        for chosen in pieces.of_size(support.shape[0], BLOCK):
            B, weights = self.prepare(support[chosen], dense), dual[:, chosen].T

            def add(part: slice, B: Matrix = B, weights: np.ndarray = weights) -> None:
                with np.errstate(over="ignore", invalid="ignore"):
                    scores[part] += self.tile(self.prepare(X[part], dense), B) @ weights

            with blas.single_threaded():
                pieces.each(add, pieces.of_size(X.shape[0], BLOCK), threads)
        return _finite(scores)


class DualPerceptron:
    """Trains a block of rows at a time, with the result of taking them one by one.

    Every row's score is kept. Corrections wait in `_owed` until there is a tile's worth of them to
    apply to all rows in one product, so an epoch costs in proportion to its mistakes.
    """

    def __init__(
        self, X: Matrix, steps: np.ndarray, kernel: Kernel, intercept: bool, n_jobs: int | None
    ) -> None:
        """`steps` (models, rows) are the labels, -1 or +1, times the rows' weights."""
        self._X, self._steps, self._kernel, self._n_jobs = X, steps, kernel, n_jobs
        self._constant = float(intercept)  # an intercept is the weight of a constant feature
        self._scores, self._owed = np.zeros(steps.shape), np.zeros(steps.shape)
        self._owing, self._visits = np.empty(0, np.int64), 0
        self._dated = np.zeros(steps.shape)  # each step taken, times the visits before it
        self.dual, self.mistakes = np.zeros(steps.shape), np.zeros(len(steps), np.int64)

    @property
    def mean_dual(self) -> np.ndarray:
        """The mean of `dual` after every visit so far."""
        return self.dual - self._dated / self._visits

    def visit(self, rows: np.ndarray) -> None:
        """Train on at most `BLOCK` distinct rows, in order."""
        X, steps = self._X[rows], self._steps.take(rows, axis=1)
        scores = self._scores.take(rows, axis=1) + self._effect_of_owed(X)
        if ((steps * scores <= 0) & (steps != 0)).any():
            A = self._kernel.prepare(X, not sp.issparse(X))
            gram = _finite(self._kernel.tile(A, A)) + self._constant
            taken = np.empty(steps.shape)
            correct_block(np.ascontiguousarray(gram), steps, np.ascontiguousarray(scores), taken)
            self.dual[:, rows] += taken
            self._owed[:, rows] += taken
            self._dated[:, rows] += taken * (self._visits + np.arange(len(rows)))
            self.mistakes += np.count_nonzero(taken, axis=1)
            self._owing = np.union1d(self._owing, rows[taken.any(axis=0)])
        self._visits += len(rows)
        if len(self._owing) >= BLOCK // 2:
            self._scores += self._effect_of_owed(self._X)
            self._owed[:, self._owing], self._owing = 0, self._owing[:0]

    def _effect_of_owed(self, X: Matrix) -> np.ndarray:
        owed = self._owed[:, self._owing]
        sums = self._kernel.sums(X, self._X[self._owing], owed, self._n_jobs)
        return (sums + self._constant * owed.sum(axis=1)).T


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise FloatingPointError(
            "The kernel overflows, so the scores diverged. Scale X, or lower gamma or degree."
        )
    return values
