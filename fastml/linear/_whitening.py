"""The preconditioner of logistic regression: coordinates in which the Hessian is nearly I.

The Hessian is a sum over rows of S ⊗ xx' (see the twin's `curvature`). It is replaced by
the Kronecker product of the sums, which is exact for two classes. In the eigenvectors of the first
factor that falls apart into one system a G + penalty I for each eigenvalue a, where G is the
covariance of the columns. Centring the columns frees the intercept from the rest.
"""

from typing import Any

import numpy as np
from scipy.linalg import eigh, lapack

from fastml.linear._likelihood import Curvature
from fastml.linear._triangular import solve_upper

# Eigenvalues are rounded to so many powers of this ratio, and share a Cholesky factor for each.
_RATIO, _LEVELS = 3.0, 4

# An eigenvalue below this share of the largest is lost in rounding.
_NEGLIGIBLE = 1e-12


class Whitening:
    """A matrix R whose R'R is near the inverse Hessian of the loss plus penalty * |coef|² / 2.

    No step leaves a `frozen` column's weight, or the sum of the weights over the classes. The
    curvature's `scatter` is overwritten.
    """

    def __init__(
        self,
        curvature: Curvature,
        penalty: float,
        intercept: bool,
        frozen: np.ndarray,
        resolution: float,
    ) -> None:
        scores, mass, means, scatter = curvature
        if len(scores) == 1:
            self._axes, strengths = np.ones((1, 1)), scores[0]
        else:
            contrasts = _contrasts(len(scores))
            strengths, axes = np.linalg.eigh(contrasts.T @ scores @ contrasts)
            self._axes = contrasts @ axes
        strengths = np.maximum(strengths, _NEGLIGIBLE * strengths[-1])[:, None]
        self._centre = means if intercept else np.zeros_like(means)
        self._scales = np.empty((len(strengths), len(means) + 1))
        self._scales[:, -1:] = intercept / np.sqrt(strengths)
        self._factors: list[tuple[np.ndarray, np.ndarray]] = []

        covariance, offset = np.divide(scatter, mass, out=scatter), means - self._centre
        if covariance.ndim == 1:
            diagonal = strengths * (covariance + offset**2) + penalty
            self._scales[:, :-1] = ~frozen / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
            return

        doubt = resolution * np.abs(covariance.diagonal()) + 1e-16 * offset**2
        if not intercept:
            covariance += np.outer(offset, offset)
        covariance[frozen] = covariance[:, frozen] = 0
        levels = np.round(np.log(strengths[-1] / strengths[:, 0]) / np.log(_RATIO))
        levels = np.minimum(levels, _LEVELS - 1 if penalty else 0)
        for level in np.unique(levels):
            chosen, strength = levels == level, strengths[-1] / _RATIO**level
            factor = _cholesky(strength * covariance, penalty, strength * doubt)
            self._factors.append((chosen, factor))
            exact = 1 if penalty else np.sqrt(strength / strengths[chosen])
            self._scales[chosen, :-1] = ~frozen * exact

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        """R gradient."""
        white = self._axes.T @ gradient if len(gradient) > 1 else gradient.copy()
        white[:, :-1] -= white[:, -1:] * self._centre
        self._solve(white, transposed=True)
        white *= self._scales
        return white

    def colour(self, white: np.ndarray) -> np.ndarray:
        """R' white, a step in the weights."""
        step = white * self._scales
        self._solve(step, transposed=False)
        step[:, -1] -= step[:, :-1] @ self._centre
        return self._axes @ step if len(self._axes) > 1 else step

    def _solve(self, rows: np.ndarray, transposed: bool) -> None:
        for chosen, factor in self._factors:
            rows[chosen, :-1] = solve_upper(factor, rows[chosen, :-1].T, transposed).T


class ExactWhitening:
    """As `Whitening`, from the whole Hessian of several classes, taken about `centre`."""

    def __init__(
        self,
        hessian: np.ndarray,
        centre: np.ndarray,
        penalty: float,
        intercept: bool,
        frozen: np.ndarray,
    ) -> None:
        self._axes, self._centre = _contrasts(len(hessian)), centre
        self._free = np.append(~frozen, intercept)
        reduced = self._axes.T @ np.tensordot(self._axes, hessian, (0, 0))
        free = np.tile(self._free, len(reduced))
        matrix = reduced.reshape(len(free), -1) * free * free[:, None]
        penalties = np.tile(np.append(np.full(len(centre), penalty), 0), len(reduced))
        self._factor = _cholesky(matrix, penalties, 1e-16 * np.abs(matrix.diagonal()))

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        white = self._axes.T @ gradient
        white[:, :-1] -= white[:, -1:] * self._centre
        return self._solve(white * self._free, transposed=True)

    def colour(self, white: np.ndarray) -> np.ndarray:
        step = self._solve(white, transposed=False) * self._free
        step[:, -1] -= step[:, :-1] @ self._centre
        return self._axes @ step

    def _solve(self, rows: np.ndarray, transposed: bool) -> np.ndarray:
        return solve_upper(self._factor, rows.ravel(), transposed).reshape(rows.shape)


def _contrasts(classes: int) -> np.ndarray:
    """Orthonormal columns that sum to 0, for adding one number to all scores changes nothing."""
    # The reflection that takes the first axis to the diagonal gives them from the other axes.
    root, contrasts = classes**0.5, np.eye(classes, classes - 1, -1)
    contrasts[0] = -1 / root
    contrasts[1:] -= 1 / (classes + root)
    return contrasts


def _cholesky(matrix: np.ndarray, penalty: Any, doubt: np.ndarray) -> np.ndarray:
    """The upper factor of matrix + penalty I, with as few times `doubt` added as it takes."""
    diagonal = np.abs(matrix.diagonal()) + penalty
    diagonal[diagonal == 0] = 1
    for boost in 16.0 ** np.arange(1, 20):
        np.fill_diagonal(matrix, diagonal + boost * doubt)
        factor, failed = lapack.dpotrf(matrix.T, clean=False)
        if not failed:
            return factor
    raise FloatingPointError("The fit diverged: the Hessian is not finite. Scale the data.")


def redundant_directions(gram: np.ndarray, resolution: float) -> Any:
    """Orthonormal columns that span the null space of a Gram matrix, whatever its scales."""
    scales = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    cut = max(8 * resolution, 1e-12)
    null = eigh(gram / scales / scales[:, None], subset_by_value=(-np.inf, cut))[1]
    null[np.abs(null) < cut] = 0  # or rounding in a small column would outweigh a large column
    return np.linalg.qr(null / scales[:, None])[0]
