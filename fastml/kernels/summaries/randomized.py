"""The leading singular vectors by randomised subspace iteration (Halko, Martinsson and Tropp).

The draw and the steps are scikit-learn's, so one seed gives both libraries the same answer.
"""

from typing import Any

import numpy as np
from scipy import linalg

from fastml.kernels.products import product
from fastml.kernels.summaries.gram import column_products
from fastml.kernels.unsupervised.propagation import propagate
from fastml.runtime import blas

# A Gram matrix in float64 resolves eigenvalues down to this share of its largest, with digits left.
_RESOLVED = 1e-10


class Centred:
    """X - centre, known by its products with thin matrices. X is an array or a CSR matrix."""

    def __init__(self, X: Any, centre: np.ndarray | None, n_jobs: int | None) -> None:
        self._X, self.n_jobs, self.shape, self.dtype = X, n_jobs, X.shape, X.dtype
        self._rest, self._origin, self._columns = centre, None, None
        if isinstance(X, np.ndarray):
            if centre is not None:  # as far as X's type can; the rest is taken from the products
                self._origin = centre.astype(X.dtype)
                self._rest = centre - self._origin
            return
        if centre is not None:  # the products then cancel, and need the digits
            self._X, self.dtype = X.astype(np.float64, copy=False), np.dtype(np.float64)
        self._columns = self._X.T.tocsr()

    def times(self, thin: np.ndarray, transposed: bool = False) -> np.ndarray:
        if self._columns is None:
            out = product(self._X, thin, self.n_jobs, origin=self._origin, transposed=transposed)
        else:
            matrix = self._columns if transposed else self._X
            out = propagate(matrix, np.ascontiguousarray(thin, self.dtype), self.n_jobs)
        if self._rest is not None:
            rest = self._rest.astype(self.dtype)
            out -= np.outer(rest, thin.sum(0)) if transposed else np.einsum("i,ij", rest, thin)
        return out


def randomized_svd(
    A: Centred, count: int, spare: int, iterations: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """About the `count` largest singular values, and their right vectors as orthonormal rows."""
    wide, side = A.shape[0] < A.shape[1], min(A.shape)
    basis = rng.normal(size=(side, count + spare))[:, :side].astype(A.dtype)
    with blas.single_threaded(), np.errstate(over="ignore", invalid="ignore"):
        for step in range(2 * iterations + 1):
            basis = _orthonormal(A.times(basis, wide != (step % 2 == 1)), A.n_jobs)
        basis = _orthonormal(basis, A.n_jobs)
        image = A.times(basis, not wide)
        other = _orthonormal(_orthonormal(image, A.n_jobs), A.n_jobs)
        core = product(image, other, A.n_jobs, transposed=True).astype(np.float64)
        left, singular, right = linalg.svd(core)
    tall, turn = (basis, left) if wide else (other, right.T)
    return singular[:count], product(tall, turn[:, :count], A.n_jobs).T


def _orthonormal(tall: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """A basis of the columns' span. A second call takes it from nearly orthonormal to fully."""
    origin = np.zeros(tall.shape[1])
    squares = column_products(tall, origin, None, np.dtype(np.float64), n_jobs)[1:, 1:]
    if not np.isfinite(squares).all():
        raise ValueError(f"The values of X are too large for {tall.dtype}; scale the data.")
    upper, failed = linalg.lapack.dpotrf(squares)
    if not failed:
        inverse, limits = linalg.lapack.dtrtri(upper)[0], np.finfo(tall.dtype)
        size = np.square(inverse).sum()  # at least 1 / the smallest eigenvalue
        if size * squares.trace() * _RESOLVED < 1 and size**0.5 < limits.eps / limits.tiny:
            return product(tall, inverse, n_jobs)
    return np.ascontiguousarray(linalg.qr(tall, mode="economic", check_finite=False)[0])
